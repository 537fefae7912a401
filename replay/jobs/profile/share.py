"""Shares of a recording's samples, with their intervals and doubts."""

import math
from collections import Counter
from collections.abc import Callable

from replay.jobs.profile.analysis import Analysis, Finding, Gap
from replay.results.profile import FETCHING, CodecShare, Share

_FEWEST_SAMPLES = 100
# Any unseen sample widens an interval. Past these shares of a profile, the answer also doubts.
_TOLERATED = {
    Gap.UNNAMED: 0.05,
    Gap.INLINED: 0.05,
    Gap.LOST_CALLERS: 0.02,
    Gap.UNFAMILIAR: 0.005,
    Gap.UNDIRECTED: 0.005,
}
_TOLERATED_FOR_FETCHING = 0.05
_Z = 1.959964


def wilson(share: float, samples: int) -> list[float]:
    """The 95% interval of a proportion."""
    spread = _Z**2 / samples
    middle = (share + spread / 2) / (1 + spread)
    half = math.sqrt(max(spread * share * (1 - share), 0) + spread**2 / 4) / (1 + spread)
    return [min(max(middle - half, 0), share), max(min(middle + half, 1), share)]


class Shares:
    def __init__(self, analysis: Analysis) -> None:
        self._samples = analysis.recording.samples
        self.weights: Counter[Finding] = Counter()
        for stack, weight in analysis.recording.weights.items():
            self.weights[analysis.finding(stack)] += weight
        self.total = self.weights.total()
        self.whole = self.of(lambda finding: finding.is_whole)
        self.unseen = self.of(lambda finding: finding.gap is not None)
        self._large_gaps = {
            gap: share for gap in Gap if (share := self._of_gap(gap)) > _TOLERATED[gap]
        }

    def of(self, counts: Callable[[Finding], bool]) -> float:
        return sum(weight for found, weight in self.weights.items() if counts(found)) / self.total

    def _of_gap(self, gap: Gap) -> float:
        return self.of(lambda finding: finding.gap == gap)

    @property
    def doubt(self) -> str | None:
        """Why the codecs' shares may be wrong."""
        reasons = [f"{share:.0%} of the samples {gap}" for gap, share in self._large_gaps.items()]
        if self._samples < _FEWEST_SAMPLES:
            reasons.insert(0, f"there are only {self._samples} samples")
        return ", and ".join(reasons) or None

    def _measured(self, activity: str, codec: str | None, unseen: float) -> CodecShare:
        def counts(finding: Finding) -> bool:
            return finding.activity == activity and codec in (None, finding.codec)

        share = self.of(counts)
        low, high = wilson(share, self._samples)
        self_share = self.of(lambda finding: counts(finding) and finding.is_self)
        return CodecShare(share, [low, min(high + unseen, 1)], self_share)

    def in_activity(self, activity: str) -> Share:
        unseen, is_lower_bound = self.unseen, bool(self._large_gaps)
        if activity == FETCHING:
            unseen = self.of(lambda finding: finding.may_hide_fetching)
            is_lower_bound = unseen > _TOLERATED_FOR_FETCHING
        found = self._measured(activity, None, unseen)
        is_doubted = is_lower_bound or self._samples < _FEWEST_SAMPLES
        if is_doubted and found.share <= unseen / 10:  # Seeing next to none proves nothing then.
            return Share(None, None, None, None, {})
        codecs = {each.codec for each in self.weights if each.activity == activity and each.codec}
        return Share(
            found.share,
            found.interval,
            found.self_share,
            ceiling=None if is_lower_bound or found.share == 1 else 1 / (1 - found.share),
            by_codec={codec: self._measured(activity, codec, unseen) for codec in sorted(codecs)},
        )
