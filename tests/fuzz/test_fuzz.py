"""A short seeded run under AddressSanitizer and UBSan. REPLAY_FUZZ_RUNS makes it longer."""

import os
import subprocess
import sys

import pytest

from replay.system import processes
from tests.support import ROOT

pytestmark = pytest.mark.slow

RUNS = int(os.environ.get("REPLAY_FUZZ_RUNS", "400"))
FLAGS = "-fsanitize=address,undefined -fno-sanitize-recover=all"


@pytest.fixture(scope="module")
def sanitized(tmp_path_factory):
    build = tmp_path_factory.mktemp("sanitized")
    command = [
        sys.executable,
        "setup.py",
        "build",
        "--build-base",
        build,
        "--build-lib",
        build / "lib",
    ]
    processes.run(command, cwd=ROOT, env=os.environ | {"CFLAGS": FLAGS, "LDFLAGS": FLAGS})
    runtimes = [
        processes.run(["cc", f"-print-file-name={name}"]).strip()
        for name in ("libasan.so", "libstdc++.so.6")
    ]
    return os.environ | {
        "PYTHONPATH": f"{build / 'lib'}:{ROOT}",
        "LD_PRELOAD": " ".join(runtimes),
        "PYTHONMALLOC": "malloc",
        "ASAN_OPTIONS": "detect_leaks=0:max_allocation_size_mb=1100",
    }


@pytest.mark.parametrize("target", ["pglz", "wal", "heap", "trace", "jsonb", "stacks"])
def test_no_input_crashes_a_parser(sanitized, target):
    command = [sys.executable, "-P", "-m", "tests.fuzz.fuzz", target, "0", str(RUNS)]
    done = subprocess.run(
        command, env=sanitized, capture_output=True, text=True, timeout=120 + RUNS
    )
    assert done.returncode == 0, done.stderr[-6000:]
    _, tried, accepted, package = done.stdout.split()
    assert "sanitized" in package
    assert int(tried) == RUNS
    assert int(accepted) > RUNS / 20, "the mutations do not get past the first check"
