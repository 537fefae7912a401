"""Many byte strings in one buffer, and a C function applied to each."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from replay.cyext import loop
from replay.cyext.convention import Convention

Array = NDArray[Any]

CALL = np.asarray(loop.blank_call()).dtype


class Entry(NamedTuple):
    """How to call a kernel in this process."""

    address: int
    convention: int
    option: int = 0


COPY = Entry(0, Convention.COPY)


def starts(sizes: Array) -> Array:
    """Where each of these sizes begins when they lie end to end."""
    return np.cumsum(sizes, dtype=np.int64) - sizes


def spans(sizes: Array, limit: int) -> list[slice]:
    """Consecutive ranges of about `limit` bytes each."""
    edges = np.flatnonzero(np.diff(starts(sizes) // limit)) + 1
    bounds = [0, *edges.tolist(), len(sizes)] if len(sizes) else []
    return list(map(slice, bounds, bounds[1:]))


@dataclass(frozen=True)
class Blobs:
    data: Array
    offsets: Array
    sizes: Array

    @classmethod
    def of(cls, items: Sequence[bytes | bytearray]) -> Self:
        sizes = np.array([len(item) for item in items], np.int64)
        return cls(np.frombuffer(b"".join(items), np.uint8), starts(sizes), sizes)

    @classmethod
    def room_for(cls, sizes: Array) -> Self:
        sizes = sizes.astype(np.int64)
        return cls(np.empty(int(sizes.sum()), np.uint8), starts(sizes), sizes)

    def __len__(self) -> int:
        return len(self.sizes)

    def __getitem__(self, index: int) -> bytes:
        start = int(self.offsets[index])
        return self.data[start : start + int(self.sizes[index])].tobytes()

    def select(self, which: Array | slice) -> "Blobs":
        return Blobs(self.data, self.offsets[which], self.sizes[which])

    def jobs(self, capacities: Array, targets: Array | int = 0) -> Array:
        jobs = np.empty(len(self), CALL)
        jobs["source"], jobs["size"] = self.offsets, self.sizes
        jobs["target"], jobs["capacity"] = targets, capacities
        return jobs

    def apply(self, entry: Entry, into: "Blobs") -> Array:
        """Run a kernel from each blob into its room. Returns what each call returned."""
        results = np.empty(len(self), np.int64)
        loop.run(entry, self.jobs(into.sizes, into.offsets), self.data, into.data, results)
        return results

    def end_to_end(self) -> Array:
        """The bytes of all the blobs, which are copied only if they do not lie so already."""
        if not len(self) or (self.offsets - self.offsets[0] != starts(self.sizes)).any():
            return self.packed().data
        start = int(self.offsets[0])
        return self.data[start : start + int(self.sizes.sum())]

    def packed(self) -> "Blobs":
        """A copy with the blobs end to end, and nothing else."""
        copy = Blobs.room_for(self.sizes)
        self.apply(COPY, copy)
        return copy
