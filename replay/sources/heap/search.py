"""What a batch of heap pages or heap records holds: datums, TOAST chunks and pointers."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from replay.cyext import heap
from replay.cyext.heap import PartKind
from replay.cyext.pages import restore_pages
from replay.errors import CorruptStreamError
from replay.kernels import codecs
from replay.model.blobs import Array, Blobs, spans
from replay.model.units import PAGE_SIZE, Kind, Mark, Origin, Units

_PAGES_AT_ONCE = 64
_TRIAL_BYTES = 4 << 20


DATUM_PART = np.asarray(heap.part_row()).dtype  # cyext/heap.pyx lists its fields.


@dataclass(frozen=True)
class DatumParts:
    rows: Array  # Every CANDIDATE among them has passed a strict decode.
    data: Array
    origins: Sequence[Origin]

    def inline_datums(self, rows: Array) -> Units:
        copied = {name: rows[name] for name in ("lsn", "raw_size", "origin", "block", "method")}
        streams = Blobs(self.data, rows["offset"], rows["size"])
        return Units.of(
            streams, self.origins, kind=Kind.inline_datum, marks=Mark.inferred, **copied
        )


def _confirmed(found: bytes, buffer: Array, origins: Sequence[Origin]) -> DatumParts:
    """Drop the candidates that do not decode, and copy the rest out of `buffer`."""
    rows = np.frombuffer(found, DATUM_PART).copy()
    candidates = np.flatnonzero(rows["kind"] == PartKind.CANDIDATE)
    kept = np.ones(len(rows), bool)
    for span in spans(rows["raw_size"][candidates], _TRIAL_BYTES):
        trial = DatumParts(rows, buffer, origins).inline_datums(rows[candidates[span]])
        kept[candidates[span]] = codecs.try_decompress(trial)[1]
    rows = rows[kept]
    has_bytes = (rows["kind"] == PartKind.CANDIDATE) | (rows["kind"] == PartKind.CHUNK)
    copy = Blobs(buffer, rows["offset"], np.where(has_bytes, rows["size"], 0)).packed()
    rows["offset"] = copy.offsets
    return DatumParts(rows, copy.data, origins)


def in_pages(pages: Array, places: Units) -> tuple[DatumParts, int | None]:
    """Also returns the index of the first page that is not a sound heap page."""
    found, unsound = heap.search_pages(pages, places.rows)
    return _confirmed(found, pages, places.origins), unsound


def in_wal(images: Units, heap_records: bytes, label: str) -> DatumParts:
    groups = [
        _confirmed(heap.search_records(images.data, heap_records), images.data, images.origins)
    ]
    main_fork = images.select(images.rows["fork"] == 0)
    pages = np.empty(_PAGES_AT_ONCE * PAGE_SIZE, np.uint8)
    for first in range(0, len(main_fork), _PAGES_AT_ONCE):
        batch = main_fork.select(slice(first, first + _PAGES_AT_ONCE))
        try:
            restore_pages(codecs.decompress(batch).data, batch.rows, pages)
        except CorruptStreamError as error:
            raise CorruptStreamError(f"{label}: {error}") from error
        if found := heap.search_pages(pages, batch.rows)[0]:  # Index pages are passed over.
            groups.append(_confirmed(found, pages, images.origins))
    size = 0
    for group in groups:
        group.rows["offset"] += size
        size += len(group.data)
    rows = np.concatenate([group.rows for group in groups])
    data = np.concatenate([group.data for group in groups])
    return DatumParts(rows[np.argsort(rows["lsn"], kind="stable")], data, images.origins)
