import subprocess
import sys

import pytest

import replay
from replay.jobs.bench import timing
from tests.support import ROOT

KERNEL = ROOT / "tests" / "data" / "kernel.c"


def rows(result):
    return {row["kernel"]: row for row in result["results"]}


def quick(source, *kernels, **options):
    """Two short processes: enough for everything but a trustworthy time."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(timing.EFFORTS, "fast", timing.Effort(2, 3, 0.002))
        return replay.benchmark(source, kernels, effort="fast", **options)


def stock_pyperf(*arguments):
    command = [sys.executable, "-m", "pyperf", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout
