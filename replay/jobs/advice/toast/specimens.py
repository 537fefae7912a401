"""Sampled large values, as specimens for the values in a row of which only the size is known."""

import bisect
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from replay.jobs.advice.toast.pages import systematic_sample
from replay.jobs.advice.toast.toaster import raw_size_in_row
from replay.jobs.advice.toast.values import Values
from replay.model.units import LARGE_VALUE, Method

_TYPICAL_REFUSED = 0.85  # pglz refuses what it leaves between 75% and 100% of its size.
_COMPARABLE_SIZE = 8  # A value this many times larger says little of how a small one compresses.


class Value(NamedTuple):
    stored_size: int
    raw_size: int
    method: int
    pglz: int = 0  # The size of the stream, or 0 if the server would not keep it.
    lz4: int = 0

    def stream_size(self, method: str | None) -> int:
        """Under a method, or with None as it is stored."""
        number = self.method if method is None else Method[method]
        return self.pglz if number == Method.pglz else self.lz4 if number == Method.lz4 else 0

    def resized(self, stored_size: int, raw_size: int, method: int) -> "Value":
        """A value that compresses as well as this one."""
        pglz, lz4 = (round(size * raw_size / self.raw_size) for size in (self.pglz, self.lz4))
        return Value(stored_size, raw_size, method, pglz, lz4)

    def refused_by(self, method: int) -> "Value":
        """With what follows from that codec having left it uncompressed, if it did."""
        if self.method or not method:
            return self
        if method == Method.lz4:
            return self._replace(lz4=0, pglz=0)
        # It compresses worse than its specimen, since pglz did not save a quarter of it.
        worse = max(_TYPICAL_REFUSED * self.raw_size / self.pglz, 1) if self.pglz else 1
        lz4 = round(self.lz4 * worse)
        return self._replace(pglz=0, lz4=lz4 if lz4 < self.raw_size else 0)


def _nearest(sizes: Sequence[int], size: int) -> int:
    """The index of the nearest among sorted sizes."""
    above = min(bisect.bisect_left(sizes, size), len(sizes) - 1)
    return above - 1 if above and size - sizes[above - 1] < sizes[above] - size else above


class Specimens:
    """The large values of a column, thinned to `count` that stand for all."""

    def __init__(self, values: Values | None, count: int) -> None:
        self.large: list[Value] = []
        self.counts: list[float] = []
        if values:
            rows = values.rows[np.argsort(values.rows["stored_size"])]
            counts = rows["weight"]
            if len(rows) > count:  # Half by their number and half by their bytes, to serve both.
                measure = rows["raw_size"] + np.average(rows["raw_size"], weights=counts)
                kept = systematic_sample(counts * measure, count)
                rows, counts = rows[kept], counts @ measure / count / measure[kept]
            self.large = [Value(*row) for row in rows[list(Value._fields)].tolist()]
            self.counts = counts.tolist()
        self._compressed = [value for value in self.large if value.method]
        self._stored_sizes = [value.stored_size for value in self._compressed]
        self.method = self._compressed[0].method if self._compressed else Method.none
        uncompressed = [value for value in self.large if not value.method]
        self.small_moved_sizes = {v.raw_size for v in uncompressed if v.raw_size <= LARGE_VALUE}
        self._by_raw_size = sorted(uncompressed or self.large, key=lambda value: value.raw_size)
        self._raw_sizes = [value.raw_size for value in self._by_raw_size]

    def like(self, cell: int) -> Value | None:
        """A value of the stored size `cell`, which is negative if it is compressed."""
        if cell < 0 and self._compressed:
            specimen = self._compressed[_nearest(self._stored_sizes, -cell)]
            raw_size = round(specimen.raw_size * -cell / specimen.stored_size)
            return specimen.resized(-cell, raw_size, specimen.method)
        if cell > 0 and self._by_raw_size:
            specimen = self._by_raw_size[_nearest(self._raw_sizes, cell)]
            # Outside its row, a value is stored without a header.
            raw_size = cell if cell in self.small_moved_sizes else raw_size_in_row(cell)
            if specimen.raw_size <= _COMPARABLE_SIZE * cell:
                return specimen.resized(cell, raw_size, Method.none)
        return None


def incompressible(cell: int) -> Value:
    return Value(abs(cell), raw_size_in_row(abs(cell)), Method.none)
