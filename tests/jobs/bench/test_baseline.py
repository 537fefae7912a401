"""`--baseline` on real runs, and the files that pyperf reads."""

import json

import numpy as np
import pyperf
import pytest

import replay
from replay.errors import InputError
from replay.jobs.bench import pyperf_files, sample
from replay.jobs.bench.baseline import Baseline
from replay.jobs.bench.regression import Judge
from replay.system.progress import silent
from tests.jobs.bench.common import KERNEL, quick
from tests.support import ROOT, SEGMENT, TRACE, cli_json


def edited(saved, tmp_path, factors):
    """The saved suite with the times of some kernels multiplied, process by process."""
    suite = json.loads((saved[0] / "suite.json").read_text())
    for benchmark in suite["benchmarks"]:
        by_process = np.resize(factors.get(benchmark["metadata"]["name"], 1.0), 6)
        for run, factor in zip(benchmark["runs"][1:], by_process, strict=True):
            run["values"] = [value * factor for value in run["values"]]
    suite["replay"]["disturbed_processes"] = []
    (tmp_path / "baseline.json").write_text(json.dumps(suite))
    return tmp_path / "baseline.json"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("factors", "status", "regression", "decided"),
    [
        ({"postgres": 0.02, "lz4": 0.02}, 0, False, True),  # The whole machine was faster.
        ({"lz4": 0.02}, 1, True, True),
        ({"lz4": [0.001, 100]}, 3, False, False),
    ],
)
def test_the_exit_status_tells_what_was_found(
    saved, tmp_path, factors, status, regression, decided
):
    options = ["--fast", "-k", "lz4", "--threshold", 300]
    options += ["--baseline", edited(saved, tmp_path, factors)]
    (change,) = cli_json("bench", SEGMENT, *options, status=status)["baseline"]["changes"]
    assert (change["regression"], change["decided"]) == (regression, decided)


@pytest.mark.slow
def test_added_processes_count_but_are_not_saved(saved, tmp_path, monkeypatch):
    """pyperf calls any difference significant between unequal numbers of values."""
    wishes = iter([1, 2, 0])
    monkeypatch.setattr(Judge, "more_processes", lambda *_: next(wishes))
    result = quick(SEGMENT, "lz4", baseline=saved[0] / "suite.json")
    result.save(tmp_path / "suite.json")
    assert result.processes == 5
    assert Baseline.load(tmp_path / "suite.json").times["lz4"].shape == (2, 3)


def test_a_baseline_of_the_first_release_fits_its_input_and_no_other():
    baseline = Baseline.load(ROOT / "tests" / "data" / "format-1-bench.json")
    baseline.check_input(sample.take(SEGMENT, replay.Reading(), "decompress", silent))
    for source, budget in ((TRACE, None), (SEGMENT, 1 << 20)):
        with pytest.raises(InputError, match="a baseline of other"):
            baseline.check_input(
                sample.take(source, replay.Reading(), "decompress", silent, budget=budget)
            )


@pytest.mark.slow
def test_a_baseline_that_compares_nothing_is_refused(saved):
    suite = saved[0] / "suite.json"
    with pytest.raises(InputError, match="--op decompress"):
        quick(SEGMENT, op="compress", baseline=suite)
    with pytest.raises(InputError, match="not a saved result"):
        quick(SEGMENT, baseline=SEGMENT)
    with pytest.raises(InputError, match="shares no kernel"):
        quick(SEGMENT, KERNEL, baseline=suite)


def test_any_times_can_be_written_for_pyperf():
    text = pyperf_files.suite_text([pyperf_files.benchmark("read", [[0.5], [0.25]])])
    assert pyperf.BenchmarkSuite.loads(text).get_benchmark("read").get_values() == (0.5, 0.25)
    names = pyperf_files.file_names(["../a b", "a_b", "a/b", "..", "zstd:9"])
    assert names == ["a_b.json", "a_b-1.json", "a_b-2.json", "unnamed.json", "zstd_9.json"]
