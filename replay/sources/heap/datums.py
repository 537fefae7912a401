"""Merge the parts of datums in order: count each datum once, and put TOAST values together."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from replay.cyext import heap
from replay.cyext.heap import CHUNK_SIZE, SIZE_BITS, PartKind
from replay.kernels import codecs
from replay.model.blobs import Array, Blobs
from replay.model.sampling import scramble
from replay.model.summary import Summary
from replay.model.units import Kind, Mark, Method, Origin, Units
from replay.sources.heap.search import DatumParts

_WAITING_BYTES = 48 << 20
_WAITING_POINTERS = 400_000
_BOOKKEEPING_BYTES = 600  # For each value that waits.


class _KeySet:
    """A set of 64-bit keys at eight bytes each: sorted runs of doubling size."""

    def __init__(self) -> None:
        self._runs: list[Array] = []

    def add(self, keys: Array) -> Array:
        """The positions of the keys that are new, in order."""
        new, positions = np.unique(keys, return_index=True)
        for run in self._runs:
            unseen = run.take(run.searchsorted(new), mode="clip") != new
            new, positions = new[unseen], positions[unseen]
        while self._runs and len(self._runs[-1]) <= len(new):
            new = np.sort(np.concatenate([self._runs.pop(), new]), kind="stable")
        if len(new):
            self._runs.append(new)
        return np.sort(positions)


@dataclass(slots=True)
class _Value:
    origin: Origin
    xmin: int
    lsn: int
    block: int
    chunks: dict[int, bytes] = field(default_factory=dict)
    size: int = 0
    last: int = 0

    @property
    def is_unbroken(self) -> bool:
        """Chunks 0 to n, all full but the last. More may still be missing after them."""
        whole = self.last * CHUNK_SIZE + len(self.chunks[self.last])
        return len(self.chunks) == self.last + 1 and self.size == whole

    @property
    def size_word(self) -> int:
        """If the value is compressed, its first four bytes have its raw size and its method."""
        return int.from_bytes(self.chunks[0][:4], "little")

    def joined(self, skipped: int = 0) -> bytes:
        later = (self.chunks[sequence] for sequence in range(1, self.last + 1))
        return b"".join([self.chunks[0][skipped:], *later])


class _Resolved(NamedTuple):
    value: _Value
    stream: bytes
    method: Method
    raw_size: int
    marks: int = 0


def _memory_of(values: list[_Value]) -> int:
    return sum(value.size + _BOOKKEEPING_BYTES for value in values)


def method_of(info: int) -> Method:
    """From the word that holds a compressed datum's raw size."""
    return Method.lz4 if info >> 30 else Method.pglz


def _as_units(resolved: list[_Resolved]) -> Iterator[Units]:
    if resolved:
        values, streams, methods, raw_sizes, marks = zip(*resolved, strict=True)
        numbers: dict[Origin, int] = {}
        origin = [numbers.setdefault(value.origin, len(numbers)) for value in values]
        yield Units.of(
            Blobs.of(streams),
            list(numbers),
            kind=Kind.external_datum,
            origin=origin,
            method=methods,
            raw_size=raw_sizes,
            marks=marks,
            lsn=[value.lsn for value in values],
            block=[value.block for value in values],
        )


class DatumMerger:
    """Chunks wait for their pointer, which alone proves what they hold. When too many wait, or the
    input ends, trial decoding decides. With `repeats`, a tuple may come more than once, as in WAL.
    """

    def __init__(self, summary: Summary, *, repeats: bool) -> None:
        self._summary = summary
        self._seen = _KeySet() if repeats else None
        self._relation_numbers: dict[Origin, int] = {}
        self._waiting: dict[int, list[_Value]] = {}
        self._waiting_bytes = 0
        self._pointers: dict[int, int] = {}  # Value id and bytes held, to raw size.
        self._toast_relations: set[Origin] = set()
        self._cut_datums: list[Array] = []

    def _identities(self, parts: DatumParts) -> Array:
        rows, numbers = parts.rows, self._relation_numbers
        relations = [numbers.setdefault(origin, len(numbers)) for origin in parts.origins]
        relation = np.array(relations, np.uint64)[rows["origin"]]
        place = rows["xmin"].astype(np.uint64) << 16 | rows["line"]
        return scramble(scramble(relation << 32 | rows["block"]) ^ (place << 16 | rows["position"]))

    def add(self, parts: DatumParts) -> Iterator[Units]:
        rows = parts.rows
        pointers = rows[rows["kind"] == PartKind.POINTER]
        if self._seen:
            identities = self._identities(parts)
            self._cut_datums.append(identities[rows["kind"] == PartKind.CUT_CANDIDATE])
            whole = np.isin(rows["kind"], (PartKind.CANDIDATE, PartKind.CHUNK))
            rows = rows[whole][self._seen.add(identities[whole])]
        yield parts.inline_datums(rows[rows["kind"] == PartKind.CANDIDATE])
        keys = pointers["value_id"].astype(np.uint64) << 32 | pointers["size"]
        self._pointers.update(zip(keys.tolist(), pointers["raw_size"].tolist(), strict=True))
        chunks = rows[rows["kind"] == PartKind.CHUNK]
        self._add_chunks(parts, chunks)
        touched = dict.fromkeys(chunks["value_id"].tolist() + pointers["value_id"].tolist())
        yield from _as_units([*self._resolve_by_pointer(touched)])
        if len(self._pointers) > _WAITING_POINTERS:
            newest = itertools.islice(self._pointers.items(), len(self._pointers) // 2, None)
            self._pointers = dict(newest)
        if self._waiting_bytes > _WAITING_BYTES:
            older = [value_id for value_id in self._waiting if value_id not in touched]
            yield from self._resolve_by_trial(older, give_up=False)
            if self._waiting_bytes > 3 * _WAITING_BYTES:
                yield from self._resolve_by_trial(older[: len(older) // 2], give_up=True)

    def finish(self) -> Iterator[Units]:
        yield from self._resolve_by_trial(list(self._waiting), give_up=True)
        if self._seen and self._cut_datums:  # Unless an image showed the whole tuple.
            self._summary.incomplete_datums += len(self._seen.add(np.concatenate(self._cut_datums)))

    def _add_chunks(self, parts: DatumParts, chunks: Array) -> None:
        data = parts.data.data
        fields = ["offset", "lsn", "size", "origin", "block", "xmin", "value_id", "sequence"]
        for offset, lsn, size, number, block, xmin, value_id, sequence in chunks[fields].tolist():
            origin = parts.origins[number]
            namesakes = self._waiting.setdefault(value_id, [])
            for value in namesakes[-8:]:
                if value.xmin == xmin and value.origin == origin and sequence not in value.chunks:
                    break
            else:
                value = _Value(origin, xmin, lsn, block)
                namesakes.append(value)
                self._waiting_bytes += _BOOKKEEPING_BYTES
            value.chunks[sequence] = bytes(data[offset : offset + size])
            value.size += size
            value.last = max(value.last, sequence)
            self._waiting_bytes += size
            if size == CHUNK_SIZE:
                self._toast_relations.add(origin)

    def _keep_only(self, value_id: int, values: list[_Value]) -> None:
        self._waiting_bytes += _memory_of(values) - _memory_of(self._waiting[value_id])
        if values:
            self._waiting[value_id] = values
        else:
            del self._waiting[value_id]

    def _resolve_by_pointer(self, value_ids: Iterable[int]) -> Iterator[_Resolved]:
        for value_id in filter(self._waiting.__contains__, value_ids):
            unresolved = []
            for value in self._waiting[value_id]:
                key = value_id << 32 | value.size
                raw_size = self._pointers.get(key) if value.is_unbroken else None
                info = value.size_word if raw_size else 0
                if raw_size == value.size:
                    yield _Resolved(value, value.joined(), Method.none, value.size)
                elif raw_size == info & SIZE_BITS and heap.plausible(info, max(value.size - 4, 0)):
                    yield _Resolved(value, value.joined(4), method_of(info), info & SIZE_BITS)
                else:
                    unresolved.append(value)
                    continue
                self._toast_relations.add(value.origin)
                del self._pointers[key]
                value.chunks.clear()  # A value may take a gigabyte.
            self._keep_only(value_id, unresolved)

    def _by_trial(self, value: _Value) -> _Resolved | None:
        if not value.is_unbroken:
            return None
        info = value.size_word
        if heap.plausible(info, max(value.size - 4, 0)):
            guess = _Resolved(
                value, value.joined(4), method_of(info), info & SIZE_BITS, Mark.inferred
            )
            if codecs.try_decompress(next(_as_units([guess])))[1][0]:
                self._toast_relations.add(value.origin)
                return guess
        # A full last chunk may be a value cut short. A lone short one may be a row of any table.
        if value.size % CHUNK_SIZE and value.origin in self._toast_relations:
            return _Resolved(value, value.joined(), Method.none, value.size, Mark.inferred)
        return None

    def _resolve_by_trial(self, value_ids: list[int], *, give_up: bool) -> Iterator[Units]:
        resolved = []
        for value_id in filter(self._waiting.__contains__, value_ids):
            unresolved = []
            for value in self._waiting[value_id]:
                if outcome := self._by_trial(value):
                    resolved.append(outcome)
                elif not give_up:
                    unresolved.append(value)
                elif value.origin in self._toast_relations:
                    self._summary.incomplete_datums += 1
            self._keep_only(value_id, unresolved)
        yield from _as_units(resolved)
