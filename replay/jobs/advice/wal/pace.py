"""How fast the WAL was written, and how many checkpoint cycles it holds."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from replay.model.units import Units
from replay.model.wal_facts import WalFacts

SECONDS_A_DAY = 86_400
_LEAST_SHARE_TIMED = 0.5
# One whole cycle between two that are nearly whole is about a third.
_LEAST_SHARE_IN_CYCLES = 0.25


@dataclass(frozen=True)
class Shares:
    """Of the input, the parts that lie in some ranges of LSNs."""

    images: float
    wal: float

    @classmethod
    def within(cls, ranges: Sequence[tuple[int, int]], images: Units, facts: WalFacts) -> "Shares":
        wal = min(sum(end - start for start, end in ranges) / max(facts.span_bytes, 1), 1)
        if not len(images):
            return cls(wal, wal)
        inside = np.array(ranges, np.uint64).ravel().searchsorted(images.rows["lsn"]) % 2
        return cls(float(np.average(inside, weights=images.rows["weight"] * images.raw_sizes)), wal)


@dataclass(frozen=True)
class Pace:
    seconds: float  # From the first commit to the last, without the gaps in the WAL.
    timed: Shares  # What was written in those seconds.

    def core_share(self, image_seconds: float) -> float:
        return self.timed.images * image_seconds / self.seconds

    def bytes_a_day(self, wal_bytes: int, image_bytes: int) -> int:
        written = self.timed.images * image_bytes + self.timed.wal * (wal_bytes - image_bytes)
        return round(written / self.seconds * SECONDS_A_DAY)


def pace_of(images: Units, facts: WalFacts) -> Pace | None:
    """None unless most of the WAL lies between commits, which are all that carry a time."""
    seconds = sum(max(span.last_time - span.first_time, 0) for span in facts.commits) / 1e6
    ranges = [(span.first_lsn, span.last_lsn) for span in facts.commits]
    timed = Shares.within(ranges, images, facts)
    is_timed = seconds > 0 and min(timed.images, timed.wal) >= _LEAST_SHARE_TIMED
    return Pace(seconds, timed) if is_timed else None


def cycles_of(facts: WalFacts) -> list[tuple[int, int]]:
    """The LSNs from each checkpoint to the next, where no gap lies between."""
    pairs = itertools.pairwise(facts.checkpoints or [])
    return [(first.lsn, second.lsn) for first, second in pairs if first.run == second.run]


def covers_cycle(images: Units, facts: WalFacts) -> bool:
    """Two checkpoints in quick succession, as at a shutdown, make a cycle that shows nothing."""
    shares = Shares.within(cycles_of(facts), images, facts)
    return min(shares.images, shares.wal) >= _LEAST_SHARE_IN_CYCLES
