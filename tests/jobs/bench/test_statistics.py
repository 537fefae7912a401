"""Intervals, verdicts and regressions, on made-up times whose truth is known."""

import numpy as np
import pytest

from replay.jobs.bench import compare
from replay.jobs.bench.regression import Judge, Run


def made_up_times(source, slowdown, noise, processes=14, drifting=0.02):
    drift = source.lognormal(0, drifting, (processes, 7))
    per_process = source.lognormal(0, noise, (3, processes, 1))
    times = drift * per_process * source.lognormal(0, noise, (3, processes, 7))
    times[source.random(times.shape) < 0.05] *= 4  # Interrupted turns.
    return {"a": times[0], "b": times[1] * slowdown, "c": times[2]}


@pytest.mark.parametrize("noise", [0.005, 0.03, 0.2])
def test_intervals_cover_and_verdicts_do_not_mislead(noise):
    source = np.random.default_rng(1)
    runs = [compare.speeds(made_up_times(source, 1.05, noise, drifting=0.3)) for _ in range(300)]
    covered = [b.speedup_interval[0] < 1 / 1.05 < b.speedup_interval[1] for _, b, _ in runs]
    assert 0.92 < np.mean(covered) < 0.99
    assert np.mean([c.verdict in ("faster", "slower") for _, _, c in runs]) < 0.05
    assert np.mean([b.verdict in ("slower", "too noisy") for _, b, _ in runs]) > 0.98
    assert noise > 0.01 or all(b.verdict == "slower" for _, b, _ in runs)


def judged(source, slowdown, noise, *, noise_then=0.005, busy=False, time_limit=60):
    """The comparison, and the processes that it took, where each process takes half a second."""
    then = Run(made_up_times(source, 1, noise_then), False)
    times = made_up_times(source, slowdown, noise, 200)
    count = 14
    judge = Judge(then, "a", 5, time_limit, clock=lambda: count / 2)

    def so_far():
        return Run.of({name: own[:count] for name, own in times.items()}, np.full(count, busy))

    while more := judge.more_after(so_far(), count):
        count += more
    return judge.comparison(so_far()), count


def test_a_quiet_run_is_decided_at_once():
    source = np.random.default_rng(2)
    for slowdown, regression in ((1, False), (0.8, False), (1.03, False), (1.1, True)):
        comparison, count = judged(source, slowdown, 0.005)
        assert [(c.regression, c.decided) for c in comparison.changes] == [
            (regression, True),
            (False, True),
        ]
        assert (count, comparison.doubt) == (14, None)


def test_processes_are_added_until_it_can_tell():
    source = np.random.default_rng(3)
    outcomes = [judged(source, 1.2, 0.1) for _ in range(20)]
    assert all(comparison.changes[0].regression for comparison, _ in outcomes)
    assert np.median([count for _, count in outcomes]) > 14


def test_looking_again_and_again_finds_no_false_regression():
    source = np.random.default_rng(4)
    outcomes = [judged(source, 1, 0.2, noise_then=0.02) for _ in range(100)]
    assert not any(c.regression for comparison, _ in outcomes for c in comparison.changes)
    assert max(count for _, count in outcomes) == 14 + 60 * 2


def test_what_load_could_explain_is_no_regression():
    source = np.random.default_rng(5)
    comparison, _ = judged(source, 1.09, 0.005, busy=True)
    assert (comparison.changes[0].regression, comparison.changes[0].decided) == (False, False)
    assert "busy" in comparison.doubt
    assert judged(source, 1.6, 0.005, busy=True)[0].changes[0].regression


def test_memcpy_is_not_judged():
    then = made_up_times(np.random.default_rng(7), 1, 0.005)
    now = then | {"memcpy": then["c"] * 1.4}
    judge = Judge(Run(then | {"memcpy": then["c"]}, False), "a", 5, 60)
    assert [change.kernel for change in judge.comparison(Run(now, False)).changes] == ["b", "c"]


def test_disturbed_processes_do_not_count_beside_enough_calm_ones():
    times = {"a": np.arange(16.0).reshape(8, 2)}
    calm = Run.of(times, np.arange(8) < 3)
    assert (calm.times["a"].min(), calm.disturbed) == (6, False)
    assert Run.of(times, np.arange(8) < 4).disturbed


def test_no_time_is_spent_on_a_baseline_that_is_too_noisy():
    comparison, count = judged(np.random.default_rng(6), 1.05, 0.005, noise_then=0.3)
    assert (count, comparison.changes[0].verdict) == (14, "too noisy")
    assert "The baseline is too noisy" in comparison.doubt
