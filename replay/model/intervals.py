"""Intervals for means of independent samples."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from replay.model.blobs import Array

MARGIN = 0.02  # Code placement alone moves a kernel this much, so less is not a difference.
_RESOLUTION = 0.04  # "Same" must rule out a change of this size.

Verdict = Literal["faster", "slower", "same", "too noisy"]


@dataclass(frozen=True)
class Estimate:
    mean: float
    variance: float  # Of the mean.
    freedom: float

    @classmethod
    def of(cls, samples: Array) -> Self:
        count = len(samples)
        variance = float(np.var(samples, ddof=1)) / count if count > 1 else 0.0
        return cls(float(np.mean(samples)), variance, count - 1)

    def plus(self, other: "Estimate") -> "Estimate":
        """Of two independent estimates, with Welch's degrees of freedom."""
        variance = self.variance + other.variance
        spread = sum(part.variance**2 / max(part.freedom, 1) for part in (self, other))
        freedom = variance**2 / spread if spread else min(self.freedom, other.freedom)
        return Estimate(self.mean + other.mean, variance, freedom)

    def minus(self, other: "Estimate") -> "Estimate":
        return self.plus(Estimate(-other.mean, other.variance, other.freedom))

    def interval(self, comparisons: int = 1) -> list[float] | None:
        """95%, shared among this many comparisons by Bonferroni's rule. None from one sample."""
        from scipy.special import stdtrit

        if self.freedom <= 0:
            return None
        half = float(stdtrit(self.freedom, 1 - 0.025 / comparisons)) * self.variance**0.5
        return [self.mean - half, self.mean + half]

    def ratio(self) -> float:
        """For an estimate of a logarithm."""
        return float(np.exp(self.mean))

    def ratio_interval(self, comparisons: int = 1) -> list[float] | None:
        interval = self.interval(comparisons)
        return interval and np.exp(np.clip(interval, -50, 50)).tolist()

    def verdict(self, comparisons: int, margin: float = MARGIN) -> Verdict:
        """For an estimate of the logarithm of a speed-up."""
        low, high = self.ratio_interval(comparisons) or (0, np.inf)
        if low > 1 + margin:
            return "faster"
        if high < 1 / (1 + margin):
            return "slower"
        return "same" if low > 1 / (1 + _RESOLUTION) and high < 1 + _RESOLUTION else "too noisy"
