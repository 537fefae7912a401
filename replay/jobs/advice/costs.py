"""What codecs cost in CPU, timed on the code that a server runs."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np

from replay.cyext import loop
from replay.kernels import codecs, registry, rules, table
from replay.kernels.kernel import Kernel, Op
from replay.model.blobs import Array, Blobs, spans
from replay.model.sampling import SIZE_EDGES, fair_level, scramble
from replay.model.units import Method, Units
from replay.system.files import StrPath

_TIMED_BYTES = 8 << 20
_EXCERPT_BYTES = 256 << 10  # Several times the window of any codec that compresses values.
_UNPACKED_AT_ONCE = 8 << 20
_PASSES = 3


@dataclass(frozen=True)
class Cost:
    """Seconds for a raw byte. A unit that stays raw costs the attempt to write, and no read."""

    compress: float = 0
    decompress: float = 0


Costs = Mapping[str, Cost]  # By codec.


class Timer(Protocol):
    def __call__(self, units: Units, groups: Array, names: Sequence[str]) -> list[Costs]:
        """The costs of the named codecs for each group of units. Groups are numbered from 0."""


def excerpts(units: Units) -> Units:
    """The middle of each unit, uncompressed, with a weight that stands for all of its bytes."""
    parts = []
    for span in spans(units.raw_sizes, _UNPACKED_AT_ONCE):
        part = units.select(span)
        parts.append(excerpts_of_raw(part, codecs.decompress(part)))
    return Units.join(parts)


def excerpts_of_raw(units: Units, raw: Blobs) -> Units:
    sizes = np.minimum(raw.sizes, _EXCERPT_BYTES)
    middles = Blobs(raw.data, raw.offsets + (raw.sizes - sizes) // 2, sizes).packed()
    rows = units.rows.copy()
    rows["weight"] *= raw.sizes / sizes
    rows["offset"], rows["method"] = middles.offsets, Method.none
    rows["stream_size"] = rows["raw_size"] = sizes
    return replace(units, rows=rows, data=middles.data)


def _choose(strata: Array, sizes: Array) -> Array:
    """Some units of every stratum, in order of stratum, within the budget where that can be."""
    level = fair_level(np.bincount(strata, sizes).tolist(), _TIMED_BYTES)
    order = np.lexsort((scramble(np.arange(len(strata))), strata))
    before = np.cumsum(sizes[order]) - sizes[order]
    firsts = strata[order].searchsorted(strata[order])
    return np.asarray(order[before - before[firsts] < level])


class _Pass:
    """One kernel over the chosen units, timed stratum by stratum."""

    def __init__(self, kernel: Kernel, source: Blobs, raw_sizes: Array, strata: Array) -> None:
        capacities, is_called = kernel.capacities(raw_sizes), source.sizes > 0
        self._entry = kernel.load()
        self._source = source.data
        self._target = np.ones(capacities.max(), np.uint8)
        self._calls = source.jobs(capacities)[is_called]
        self._edges = strata[is_called].searchsorted(np.arange(strata[-1] + 2)).tolist()

    def _seconds(self, calls: Array) -> float:
        """The elapsed time, unless the CPU clock shows that another process had the core."""
        if not len(calls):
            return 0
        results = np.empty(len(calls), np.int64)
        started = time.thread_time()
        elapsed = loop.run(self._entry, calls, self._source, self._target, results)
        return min(elapsed, time.thread_time() - started)

    def run(self) -> list[float]:
        bounds = zip(self._edges, self._edges[1:], strict=False)
        return [self._seconds(self._calls[first:end]) for first, end in bounds]


@dataclass
class ServerTimer:
    """Times PostgreSQL's own pglz and the system's libraries."""

    pg: StrPath | None = None
    notes: list[str] = field(default_factory=list)

    def _kernel(self, codec: str, op: Op) -> Kernel:
        if codec != "pglz":
            return table.library_kernel(codec, op)
        lineup = registry.reference(op, self.pg)
        self.notes += [note for note in lineup.notes if note not in self.notes]
        return lineup.kernels[0]

    def _passes(self, timed: Units, strata: Array, codec: str) -> list[_Pass]:
        raw = timed.streams
        streams = codecs.compress(codec, raw)
        kept_sizes = np.where(rules.kept_compressed(timed, streams.sizes), streams.sizes, 0)
        kept = replace(streams, sizes=kept_sizes)
        return [
            _Pass(self._kernel(codec, "compress"), raw, raw.sizes, strata),
            _Pass(self._kernel(codec, "decompress"), kept, raw.sizes, strata),
        ]

    def __call__(self, units: Units, groups: Array, names: Sequence[str]) -> list[Costs]:
        # Speed depends on size, and on whether the server found a unit worth compressing.
        size_classes = np.searchsorted(SIZE_EDGES, units.raw_sizes)
        traits = np.column_stack([groups, size_classes, units.rows["method"]])
        sorts, strata = np.unique(traits, axis=0, return_inverse=True)
        chosen = _choose(strata, np.minimum(units.raw_sizes, _EXCERPT_BYTES))
        timed = excerpts(units.select(chosen))
        passes = [each for name in names for each in self._passes(timed, strata[chosen], name)]
        # The kernels take turns, so that a drift of the machine reaches them all alike.
        seconds = np.median([[each.run() for each in passes] for _ in range(_PASSES)], axis=0)
        rates = seconds / np.bincount(strata[chosen], timed.raw_sizes)
        amounts = np.bincount(strata, units.rows["weight"] * units.raw_sizes)
        owners = sorts[:, 0]
        totals = np.array([np.bincount(owners, amounts * rate) for rate in rates])
        by_group = (totals / np.bincount(owners, amounts)).T.reshape(-1, len(names), 2)
        return [
            {"none": Cost()} | {name: Cost(*pair) for name, pair in zip(names, pairs, strict=True)}
            for pairs in by_group.tolist()
        ]
