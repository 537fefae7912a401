"""The units of one run, arranged for timing."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from replay.errors import InputError
from replay.kernels import codecs
from replay.kernels.kernel import Op
from replay.model.blobs import Array, Blobs
from replay.model.units import Method, Units

By = Literal["size", "relation"]

HONEST_SIZE = 1 << 20  # A branch predictor learns less distinct data than this by heart.
_PART_BYTES = {"decompress": 4 << 20, "compress": 1 << 20}
_UNITS_IN_A_PART = 16
_MOST_RELATIONS = 12


@dataclass(frozen=True)
class Workload:
    units: Units
    raw: Blobs
    parts: list[slice]
    groups: Array
    group_names: Sequence[str]
    _streams: dict[str, Blobs] = field(default_factory=dict)

    def streams(self, codec: str) -> Blobs:
        if codec == "none":
            return self.raw
        if codec not in self._streams:
            self._streams[codec] = codecs.streams_as(codec, self.units, self.raw)
        return self._streams[codec]

    @property
    def raw_bytes(self) -> int:
        return int(self.raw.sizes.sum())

    def is_too_small(self) -> bool:
        distinct, size = set(), 0
        for index in range(len(self.raw)):
            unit = self.raw[index]
            size += len(unit) * (unit not in distinct)
            distinct.add(unit)
            if size >= HONEST_SIZE:
                return False
        return True


def digest(units: Units) -> str:
    content = hashlib.sha256(units.streams.packed().data.data)
    content.update(units.raw_sizes.tobytes())
    return content.hexdigest()[:16]


def _size_name(bits: int) -> str:
    size, unit = (1 << bits % 10), ("B", "KiB", "MiB", "GiB")[bits // 10]
    return f"up to {size} {unit}"


def grouped(units: Units, by: By | None) -> tuple[Array, list[str]]:
    if by == "size":
        bits, groups = np.unique(np.ceil(np.log2(units.raw_sizes)), return_inverse=True)
        return groups, [_size_name(int(n)) for n in bits]
    if by == "relation":
        origins = units.rows["origin"]
        sizes = np.bincount(origins, units.raw_sizes)
        largest = np.argsort(-sizes, kind="stable")[: min(_MOST_RELATIONS, np.count_nonzero(sizes))]
        ranks = np.full(len(sizes), len(largest))
        ranks[largest] = np.arange(len(largest))
        names = [units.origins[origin].label for origin in largest]
        return ranks[origins], [*names, "all others"][: ranks[origins].max() + 1]
    return np.zeros(len(units), np.intp), ["all"]


def arrange(units: Units, op: Op, groups: Array, group_names: Sequence[str]) -> Workload:
    """Deal the units into parts that are alike, so that each timed pass meets other units."""
    sizes = units.raw_sizes
    count = max(int(sizes.sum() // max(_PART_BYTES[op], _UNITS_IN_A_PART * sizes.max())), 1)
    ranked = np.lexsort((units.rows["stream_size"], sizes, groups))
    parts = np.empty(len(units), np.intp)
    there_and_back = np.concatenate([np.arange(count), np.arange(count)[::-1]])
    parts[ranked] = np.resize(there_and_back, len(units))
    order = np.lexsort((groups, parts))
    edges = parts[order].searchsorted(np.arange(count + 1)).tolist()
    units = units.select(order)
    spans = list(map(slice, edges, edges[1:]))
    return Workload(units, codecs.decompress(units), spans, groups[order], group_names)


def as_pglz(units: Units, notes: list[str]) -> Units:
    """The units as pglz streams: stored so, or compressed now. Those refused are noted."""
    other = units.rows["method"] != Method.pglz
    if not other.any():
        return units
    made = codecs.compress("pglz", codecs.decompress(units.select(other)))
    refused = np.flatnonzero(other)[made.sizes == 0]
    if len(refused) == len(units):
        raise InputError(
            f"pglz refuses all {len(units):,} units, since none would shrink by a quarter, so "
            "there is nothing to decompress; --op compress times the attempt"
        )
    if count := np.count_nonzero(made.sizes):
        methods = np.unique(units.rows["method"][other][made.sizes > 0])
        stored = ", ".join(Method(m).name if m else "uncompressed" for m in methods)
        notes.append(
            f"{count:,} units stored otherwise ({stored}) were compressed with pglz for this run."
        )
    if len(refused):
        notes.append(
            f"{len(refused):,} units ({units.raw_sizes[refused].sum():,} raw bytes) are left out "
            "for every kernel, because pglz refuses them."
        )
    rows = units.rows[other]
    rows["method"], rows["offset"], rows["stream_size"] = Method.pglz, made.offsets, made.sizes
    remade = Units(rows, made.data, units.origins).select(made.sizes > 0)
    places = np.concatenate([np.flatnonzero(~other), np.flatnonzero(other)[made.sizes > 0]])
    return Units.join([units.select(~other), remade]).select(np.argsort(places))
