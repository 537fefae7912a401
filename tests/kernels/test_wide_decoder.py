"""The AVX-512 decoder with emulated intrinsics, so that it is tested on CPUs without them too."""

import ctypes
import sysconfig
from pathlib import Path

import pytest

from replay.cyext import cpu
from replay.kernels.compiled import postgres_library
from replay.system import processes
from tests.pglz_oracle import Oracle
from tests.support import ROOT


@pytest.fixture(scope="module")
def emulated(tmp_path_factory):
    library = tmp_path_factory.mktemp("emulated") / "wide.so"
    flags = ["-DREPLAY_AVX2", "-mavx2", "-mbmi", "-mbmi2"] if "avx2" in cpu.paths() else []
    flags += ["-O1", "-fwrapv", "-shared", "-fPIC", "-Wl,-Bsymbolic"]
    flags += ["-I", ROOT / "cyext", "-I", sysconfig.get_path("include")]
    flags += ["-include", Path(__file__).with_name("simd64_emulated.h")]
    generated = Path(cpu.__file__).with_name("fast_decode_portable.c")
    processes.run(["cc", *flags, generated, "-o", library])
    loaded = ctypes.CDLL(str(library))
    loaded.pglz_prepare()
    return loaded


@pytest.mark.slow
def test_the_wide_loop_agrees_with_postgres(emulated, postgres):
    def find(module, symbol):
        if module != "fast_decode":
            return {}
        return {"emulated": ctypes.cast(emulated[symbol], ctypes.c_void_p).value}

    oracle = Oracle(
        postgres_library(postgres), "signed" if cpu.CHAR_IS_SIGNED else "unsigned", find=find
    )
    for seed in range(200):
        oracle.check_seed(seed)
