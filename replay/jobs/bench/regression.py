"""Tell a regression against a baseline from noise, with more processes for as long as they help.

Each kernel is judged by its ratio to a control, now against then. docs/method.md has the rules.
"""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from replay.jobs.bench import compare
from replay.jobs.bench.measurements import Times, Timing
from replay.model.blobs import Array
from replay.model.intervals import MARGIN, Estimate
from replay.results.bench import BaselineComparison, Change

# Its speed follows the caches and the placement of pages, which change from run to run by more
# than any threshold. It is also nobody's code under test.
UNJUDGED = "memcpy"

# Load does not slow all kernels alike, so it can move the ratio of two.
_BIAS_UNDER_LOAD = math.log(1.1)
_LARGEST_BIAS = math.log(1.3)
_FEWEST_CALM_PROCESSES = 5
_NEGLIGIBLE_VARIANCE = 0.005**2
_FIRST_LOOK_STRICTNESS = 10  # The first look at the data may err a tenth as often as a 95% one.


@dataclass(frozen=True)
class Run:
    """The processes of one run that count."""

    times: Times
    disturbed: bool

    @classmethod
    def of(cls, times: Times, disturbed: Array) -> "Run":
        """Those that had the machine to themselves, if there are enough; else all."""
        if np.count_nonzero(~disturbed) < _FEWEST_CALM_PROCESSES:
            return cls(times, bool(disturbed.any()))
        return cls({name: values[~disturbed] for name, values in times.items()}, False)


class Judge:
    """Its `more_processes` goes to `timing.measure`; afterwards `comparison` has the verdicts."""

    def __init__(
        self,
        then: Run,
        control: str,
        threshold_percent: float,
        time_limit: float,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._then = then
        self._control = control
        self._threshold_percent = threshold_percent
        self._time_limit = time_limit
        self._clock = clock
        self._first_look_at: float | None = None
        self._added = 0
        self._looks = 1

    def _shared(self, now: Run) -> list[str]:
        judged = self._then.times.keys() - {self._control, UNJUDGED}
        return [name for name in now.times if name in judged]

    def _bias(self, now: Run) -> float:
        """How much of a slow-down the state of the machine could explain, as a logarithm."""
        seen = _BIAS_UNDER_LOAD if now.disturbed or self._then.disturbed else 0
        # Load that we cannot see, such as another guest's, still shows in the control's own time.
        before, after = (compare.level(run.times[self._control]) for run in (self._then, now))
        return max(seen, min(abs(after.mean - before.mean), _LARGEST_BIAS))

    def _ratio(self, run: Run, name: str) -> Estimate:
        return compare.speedup(run.times[self._control], run.times[name])

    def _change(self, name: str, change: Estimate, now: Run) -> Change:
        # Each look may err half as often as the one before, so all of them stay within a bound.
        comparisons = len(self._shared(now)) * _FIRST_LOOK_STRICTNESS * 2 ** (self._looks - 1)
        low, high = change.interval(comparisons) or (-math.inf, math.inf)
        limit = -math.log1p(self._threshold_percent / 100)
        margin = min(MARGIN, self._threshold_percent / 100)
        regression = change.mean < limit and high + self._bias(now) < -math.log1p(margin)
        # A change may lie so near the threshold that no interval ever leaves it out.
        precise = high - low <= 2 * MARGIN and (change.mean >= limit or high > -math.log1p(margin))
        low_once, _ = change.interval(2**self._looks) or (-math.inf, math.inf)
        decided = regression or precise or low_once > limit
        return Change(
            kernel=name,
            speedup=change.ratio(),
            speedup_interval=change.ratio_interval(),
            verdict=change.verdict(len(self._shared(now)), margin) if decided else "too noisy",
            regression=regression,
            decided=decided,
        )

    def _changes(self, now: Run) -> list[Change]:
        return [
            self._change(name, self._ratio(now, name).minus(self._ratio(self._then, name)), now)
            for name in self._shared(now)
        ]

    def _is_baseline_too_noisy(self, name: str, now: Run) -> bool:
        """Whether it would stay undecided even if this run had no noise at all."""
        current, earlier = self._ratio(now, name), self._ratio(self._then, name)
        noiseless = replace(earlier, mean=current.mean - earlier.mean)
        mostly_its_noise = earlier.variance > max(4 * current.variance, _NEGLIGIBLE_VARIANCE)
        return mostly_its_noise and not self._change(name, noiseless, now).decided

    def _open(self, now: Run) -> list[str]:
        return [change.kernel for change in self._changes(now) if not change.decided]

    def more_processes(self, measured: Timing) -> int:
        """As many again, or as many as fit into the time that is left."""
        return self.more_after(Run.of(measured.times, measured.disturbed), len(measured.processes))

    def more_after(self, now: Run, processes: int) -> int:
        if self._control not in now.times:
            return 0
        changes = self._changes(now)
        hopeful = [name for name in self._open(now) if not self._is_baseline_too_noisy(name, now)]
        if not hopeful or any(change.regression for change in changes):
            return 0
        if self._first_look_at is None:
            self._first_look_at = self._clock()
        spent = self._clock() - self._first_look_at
        count = processes if spent < self._time_limit else 0
        if self._added and spent:
            count = min(count, max(int((self._time_limit - spent) / spent * self._added), 0))
        if count:
            self._added += count
            self._looks += 1
        return count

    def _doubt(self, now: Run) -> str | None:
        undecided = self._open(now)
        if not undecided:
            return None
        if self._then.disturbed:
            return "The baseline was made on a busy machine. Make it again on a quiet one."
        if any(self._is_baseline_too_noisy(name, now) for name in undecided):
            return "The baseline is too noisy. Make it again with --rigorous, on a quiet machine."
        if now.disturbed:
            return "Other work kept this machine busy. Run again when it is quiet."
        if self._bias(now) > 2 * MARGIN:
            return (
                f"{self._control} itself ran at another speed than in the baseline, so the machine "
                "or its load has changed. Make the baseline again, just before this run."
            )
        return "The timings are noisy. Try a longer --time-limit, or a quieter machine."

    def comparison(self, now: Run) -> BaselineComparison:
        return BaselineComparison(
            control=self._control,
            threshold_percent=self._threshold_percent,
            changes=self._changes(now),
            not_in_baseline=[name for name in now.times if name not in self._then.times],
            only_in_baseline=[name for name in self._then.times if name not in now.times],
            doubt=self._doubt(now),
        )
