"""What a batch of heap pages or heap records holds: datums, TOAST chunks and pointers."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from replay.cyext import heap
from replay.cyext.heap import FindKind
from replay.errors import CorruptStreamError
from replay.kernels import codecs
from replay.model.blobs import Array, Blobs, spans
from replay.model.units import PAGE_SIZE, Kind, Mark, Origin, Units

_PAGES_AT_ONCE = 64
_TRIAL_BYTES = 4 << 20


FIND = np.asarray(heap.find_row()).dtype  # cyext/heap.pyx lists its fields.


@dataclass(frozen=True)
class Findings:
    rows: Array  # Every CANDIDATE among them has passed a strict decode.
    data: Array
    origins: Sequence[Origin]

    def inline_datums(self, rows: Array) -> Units:
        copied = {name: rows[name] for name in ("lsn", "raw_size", "origin", "block", "method")}
        streams = Blobs(self.data, rows["offset"], rows["size"])
        return Units.of(
            streams, self.origins, kind=Kind.inline_datum, marks=Mark.inferred, **copied
        )


def _confirmed(found: bytes, buffer: Array, origins: Sequence[Origin]) -> Findings:
    """Drop the candidates that do not decode, and copy the rest out of `buffer`."""
    rows = np.frombuffer(found, FIND).copy()
    candidates = np.flatnonzero(rows["kind"] == FindKind.CANDIDATE)
    kept = np.ones(len(rows), bool)
    for span in spans(rows["raw_size"][candidates], _TRIAL_BYTES):
        trial = Findings(rows, buffer, origins).inline_datums(rows[candidates[span]])
        kept[candidates[span]] = codecs.try_decompress(trial)[1]
    rows = rows[kept]
    has_bytes = (rows["kind"] == FindKind.CANDIDATE) | (rows["kind"] == FindKind.CHUNK)
    copy = Blobs(buffer, rows["offset"], np.where(has_bytes, rows["size"], 0)).packed()
    rows["offset"] = copy.offsets
    return Findings(rows, copy.data, origins)


def in_pages(pages: Array, places: Units) -> tuple[Findings, int | None]:
    """Also returns the index of the first page that is not a sound heap page."""
    found, unsound = heap.search_pages(pages, places.rows)
    return _confirmed(found, pages, places.origins), unsound


def in_wal(images: Units, heap_records: bytes, label: str) -> Findings:
    parts = [
        _confirmed(heap.search_records(images.data, heap_records), images.data, images.origins)
    ]
    main_fork = images.select(images.rows["fork"] == 0)
    pages = np.empty(_PAGES_AT_ONCE * PAGE_SIZE, np.uint8)
    for first in range(0, len(main_fork), _PAGES_AT_ONCE):
        batch = main_fork.select(slice(first, first + _PAGES_AT_ONCE))
        try:
            heap.restore_pages(codecs.decompress(batch).data, batch.rows, pages)
        except CorruptStreamError as error:
            raise CorruptStreamError(f"{label}: {error}") from error
        if found := heap.search_pages(pages, batch.rows)[0]:  # Index pages are passed over.
            parts.append(_confirmed(found, pages, images.origins))
    size = 0
    for part in parts:
        part.rows["offset"] += size
        size += len(part.data)
    rows = np.concatenate([part.rows for part in parts])
    data = np.concatenate([part.data for part in parts])
    return Findings(rows[np.argsort(rows["lsn"], kind="stable")], data, images.origins)
