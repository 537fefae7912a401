"""A user's kernels, and each way in which one can fail."""

import ctypes
import shutil
from pathlib import Path

import pytest

import replay
from replay.errors import ReplayError
from replay.jobs.bench import sample, supervisor, timing
from replay.kernels import registry
from replay.kernels.compiled import postgres_library
from replay.postgres import installation
from replay.system import processes
from replay.system.progress import silent
from tests.jobs.bench.common import KERNEL, quick, rows
from tests.support import SEGMENT, TRACE, cli

pytestmark = pytest.mark.slow


def test_user_kernels_and_each_way_to_fail(tmp_path, monkeypatch):
    monkeypatch.setattr(supervisor, "SECONDS_FOR_ANY_CALL", 2)
    library = shutil.copy(postgres_library(installation.find()), tmp_path / "built.so")
    faults = {
        "target[5]++": "gave wrong bytes",
        "target[raw_size]=0": "wrote outside its buffer",
        "target[raw_size+9000]=0": "SIGSEGV",
        "return(0)": "returned a wrong size",
        "abort()": "SIGABRT",
        "exit(0)": "exited with status 0",
        "for(;;)": "hung",
    }
    sound = [
        str(KERNEL),
        f"{KERNEL},fn=other,cflags=-O3 -Dpglz_decompress=other -Wl,-z,now",
        str(library),
    ]
    faulty = {f"{KERNEL},cflags=-DAT_CALL=7 -DFAULT={code}": said for code, said in faults.items()}
    late = f"{KERNEL},cflags=-DAT_CALL=2000 -DFAULT=abort()"
    result = quick(SEGMENT, *faulty, late, *sound)
    assert result.failed
    assert list(rows(result)) == ["postgres", *sound]
    assert "-O3" in rows(result)[sound[1]]["description"]
    *checked, timed = result["failures"]
    assert (timed["kernel"], timed["problem"][:7]) == (late, "crashed")
    assert [failure["kernel"] for failure in checked] == list(faulty)
    for failure in checked:
        assert faulty[failure["kernel"]] in failure["problem"]
        assert "at LSN" in failure["unit"]
        assert failure["unit"] == checked[0]["unit"]


def test_a_fault_late_in_a_large_input_names_its_unit():
    workload = sample.take(TRACE, replay.Reading(), "decompress", silent).workload
    last = len(workload.units) - 1
    assert workload.raw_bytes > 8 << 20  # So it is checked in several batches.
    spec = f"{KERNEL},cflags=-DAT_CALL={last + 1} -DFAULT=target[5]++"
    _, kernel = registry.line_up([spec], "decompress", None).kernels
    (failure,) = timing.measure(workload, [kernel], None).failures
    assert failure.unit == workload.units.describe(last)


def test_a_wrong_kernel_ends_with_status_1():
    wrong = f"{KERNEL},cflags=-DAT_CALL=7 -DFAULT=target[5]++"
    assert "failed its check" in cli(SEGMENT, "--fast", "-k", wrong, status=1).stdout


def test_a_file_in_a_configured_tree_gets_that_tree(tmp_path):
    include, source = tmp_path / "src" / "include", tmp_path / "src" / "common"
    for folder in (include / "common", source):
        folder.mkdir(parents=True)
    (include / "common" / "pg_lzcompress.h").write_text("#error the tree's pglz header")
    (include / "postgres_fe.h").write_text("#error the tree's base header")
    shutil.copy(KERNEL, source)
    with pytest.raises(ReplayError, match="the tree's pglz header") as unconfigured:
        quick(SEGMENT, str(source / "kernel.c"))
    assert "base header" not in str(unconfigured.value)
    (include / "pg_config.h").touch()
    with pytest.raises(ReplayError, match="the tree's base header"):
        quick(SEGMENT, str(source / "kernel.c"))


def test_a_patch_in_an_unconfigured_tree_gets_the_fast_bit_functions(tmp_path):
    pg_config = installation.find(program="pg_config").program("pg_config")
    headers = Path(processes.run([pg_config, "--includedir-server"]).strip())
    for folder in ("common", "port"):
        shutil.copytree(headers / folder, tmp_path / "src" / "include" / folder)
    patched = tmp_path / "src" / "patched.c"
    patched.write_text(
        KERNEL.read_text()
        + '#include "port/pg_bitutils.h"\n'
        + "int first_tag(uint32 control) { return pg_rightmost_one_pos32(control); }\n"
    )
    # The slow way needs a table of the server's, so with it the library would not load.
    library = ctypes.CDLL(registry.resolve(str(patched), "decompress").library)
    assert library.first_tag(0b101000) == 3


def test_a_missing_function_is_bad_usage():
    assert "pglz_compress" in cli(SEGMENT, "--op", "compress", "-k", KERNEL, status=2).stderr
