"""Units, in batches. A unit is what the server hands a codec in one call."""

import enum
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from replay.cyext import layout
from replay.model.blobs import COPY, Array, Blobs, starts

PAGE_SIZE = layout.PAGE_SIZE
LARGEST_UNIT = 1 << 30  # A varlena's length has 30 bits.
LARGE_VALUE = 2000  # About where a row gets too wide: the server compresses, then moves out.


class Kind(enum.IntEnum):
    page_image = layout.PAGE_IMAGE
    inline_datum = layout.INLINE_DATUM
    external_datum = layout.EXTERNAL_DATUM
    slice = layout.SLICE


class Method(enum.IntEnum):
    none = layout.METHOD_NONE
    pglz = layout.METHOD_PGLZ
    lz4 = layout.METHOD_LZ4
    zstd = layout.METHOD_ZSTD


class Mark(enum.IntFlag):
    inferred = layout.INFERRED  # By trial decoding; no catalog or pointer confirms it.
    rebuilt = layout.REBUILT  # Read by SELECT and compressed again to the stored size.


DATUM_KINDS = (Kind.inline_datum, Kind.external_datum)

UNIT = np.asarray(layout.unit_row()).dtype  # cyext/unit.pxd lists its fields.

# What pg_column_size adds to a datum's stream, by kind and then by whether it is compressed.
_HEADER_BYTES = np.array([[0, 0], [4, 8], [0, 4], [0, 0]], np.int64)


def header_bytes(kinds: Array, compressed: Array) -> Array:
    return _HEADER_BYTES[kinds, compressed.astype(np.intp)]


def format_lsn(lsn: int) -> str:
    return f"{lsn >> 32:X}/{lsn & 0xFFFFFFFF:08X}"


class Origin(NamedTuple):
    relation: str
    column: str | None = None

    @property
    def label(self) -> str:
        return ".".join(filter(None, self))


def new_rows(count: int, **fields: object) -> Array:
    rows = np.zeros(count, UNIT)
    for name, value in {"weight": 1, **fields}.items():
        rows[name] = value
    return rows


@dataclass(frozen=True)
class Units:
    rows: Array
    data: Array
    origins: Sequence[Origin]

    @classmethod
    def of(cls, streams: Blobs, origins: Sequence[Origin], **fields: object) -> Self:
        rows = new_rows(len(streams), offset=streams.offsets, stream_size=streams.sizes, **fields)
        return cls(rows, streams.data, origins)

    @classmethod
    def join(cls, batches: Sequence["Units"]) -> Self:
        """One batch with its streams end to end."""
        rows = np.concatenate([np.empty(0, UNIT), *(batch.rows for batch in batches)])
        room = Blobs.room_for(rows["stream_size"])
        numbers: dict[Origin, int] = {}
        for batch, first in zip(batches, starts(np.array(list(map(len, batches)))), strict=True):
            part = slice(first, first + len(batch))
            batch.streams.apply(COPY, room.select(part))
            used, positions = np.unique(batch.rows["origin"], return_inverse=True)
            renumbered = [numbers.setdefault(batch.origins[i], len(numbers)) for i in used]
            rows["origin"][part] = np.array(renumbered, np.uint32)[positions]
        rows["offset"] = room.offsets
        return cls(rows, room.data, list(numbers))

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def streams(self) -> Blobs:
        rows = self.rows
        return Blobs(
            self.data, rows["offset"].astype(np.int64), rows["stream_size"].astype(np.int64)
        )

    @property
    def raw_sizes(self) -> Array:
        return self.rows["raw_size"].astype(np.int64)

    @property
    def stored_sizes(self) -> Array:
        """As pg_waldump counts a page image, and pg_column_size a datum."""
        rows = self.rows
        headers = header_bytes(rows["kind"], rows["method"] != Method.none)
        return np.asarray(headers + rows["stream_size"])

    @property
    def is_sample(self) -> bool:
        return bool((self.rows["weight"] > 1).any())

    def sums(self) -> Array:
        """The fields of `summary.Totals`, by origin, kind and method."""
        sums = np.zeros((len(self.origins), len(Kind), len(Method), 5))
        layout.add_up(self.rows, _HEADER_BYTES, sums)
        return sums

    def select(self, which: Array | slice) -> "Units":
        return Units(self.rows[which], self.data, self.origins)

    def describe(self, index: int) -> str:
        row = self.rows[index]
        place = self.origins[row["origin"]].label
        at = f" at LSN {format_lsn(int(row['lsn']))}" if row["lsn"] else ""
        kind = Kind(row["kind"]).name.replace("_", " ")
        return f"the {kind} of {place} block {row['block']}{at}, {row['raw_size']} raw bytes"
