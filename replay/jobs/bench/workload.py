"""The units of one run, arranged for timing."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from replay.errors import InputError
from replay.jobs.bench.handover import Payload
from replay.kernels import codecs
from replay.kernels.kernel import Op
from replay.model.blobs import Array, Blobs, spans, starts
from replay.model.units import Method, Units
from replay.results import words
from replay.results.bench import By
from replay.system.files import scratch_folder

HONEST_SIZE = 1 << 20  # A branch predictor learns less distinct data than this by heart.
_PART_BYTES = {"decompress": 4 << 20, "compress": 1 << 20}
_UNITS_IN_A_PART = 16
_MOST_RELATIONS = 12
_AT_ONCE = 8 << 20


def _in_batches(units: Units) -> Iterator[Units]:
    return (units.select(span) for span in spans(units.raw_sizes, _AT_ONCE))


def streams_in_batches(units: Units, codec: str) -> Iterator[Blobs]:
    """Each unit under `codec`, a few MiB at a time. Size 0 stands for a refusal."""
    for batch in _in_batches(units):
        raw = codecs.decompress(batch)
        yield raw if codec == "none" else codecs.streams_as(codec, batch, raw)


def all_streams(units: Units, codec: str) -> Blobs:
    """Each unit under `codec`, end to end.

    They lie in a mapped file, which takes no memory until it is read. By then the caller can have
    let go of the units.
    """
    with scratch_folder() as folder:
        payload = Payload.write(streams_in_batches(units, codec), folder / "streams")
        data = np.memmap(payload.path, mode="r") if payload.sizes.any() else np.empty(0, np.uint8)
    return Blobs(np.asarray(data), starts(payload.sizes), payload.sizes)


@dataclass(frozen=True)
class Workload:
    units: Units
    parts: list[slice]
    groups: Array
    group_names: Sequence[str]

    @property
    def raw_bytes(self) -> int:
        return int(self.units.raw_sizes.sum())

    def is_too_small(self) -> bool:
        distinct, size = set(), 0
        for raw in streams_in_batches(self.units, "none"):
            for index in range(len(raw)):
                unit = raw[index]
                if unit not in distinct:
                    distinct.add(unit)
                    size += len(unit)
                if size >= HONEST_SIZE:
                    return False
        return True


def digest(units: Units) -> str:
    content = hashlib.sha256()
    for batch in _in_batches(units):
        content.update(batch.streams.packed().data.data)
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
    return Workload(units, list(map(slice, edges, edges[1:])), groups[order], group_names)


def as_pglz(units: Units, notes: list[str]) -> Units:
    """The units as pglz streams: stored so, or compressed now. Those refused are noted."""
    other = units.rows["method"] != Method.pglz
    if not other.any():
        return units
    streams = all_streams(units, "pglz")
    refused = streams.sizes == 0
    if refused.all():
        raise InputError(
            f"pglz refuses all {len(units):,} units, since none would shrink by a quarter, so "
            "there is nothing to decompress; --op compress times the attempt"
        )
    remade = units.rows["method"][other & ~refused]
    if len(remade):
        stored = [
            Method(method).name.replace("none", "uncompressed") for method in np.unique(remade)
        ]
        notes.append(
            f"This run compressed {words.counted(len(remade), 'unit')} with pglz that the input "
            f"stores another way ({', '.join(stored)})."
        )
    if refused.any():
        notes.append(
            f"All kernels skip the {words.counted(refused.sum(), 'unit')} "
            f"({words.size(units.raw_sizes[refused].sum())}) that pglz refuses to compress."
        )
    rows = units.rows.copy()
    rows["method"], rows["offset"], rows["stream_size"] = (
        Method.pglz,
        streams.offsets,
        streams.sizes,
    )
    return Units(rows, streams.data, units.origins).select(~refused)
