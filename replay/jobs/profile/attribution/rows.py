"""Find the column that starts at some offset of a heap page."""

import struct
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

_PAGE_HEADER_BYTES, _LOWER_AT = 24, 12
_NORMAL_ITEM = 1
_ROW_HEADER = struct.Struct("<18xHHB")
_COLUMN_COUNT, _HAS_NULLS = 0x07FF, 0x0001
_POINTER_BYTES = 18
_ALIGNMENTS = {"c": 1, "s": 2, "i": 4, "d": 8}


class Attribute(NamedTuple):
    """As pg_attribute has it."""

    name: str | None  # None for a dropped column, which older rows still hold.
    length: int  # Negative if it varies.
    alignment: str
    quoted_name: str
    type: str  # For a domain, the type beneath it.


def _row_around(page: bytes, offset: int) -> bytes | None:
    """The row that holds `offset`, up to and including that byte."""
    (lower,) = struct.unpack_from("<H", page, _LOWER_AT)
    items = np.frombuffer(page[_PAGE_HEADER_BYTES : lower // 4 * 4], "<u4")
    starts, states, lengths = items & 0x7FFF, items >> 15 & 3, items >> 17
    holds = (states == _NORMAL_ITEM) & (starts < offset) & (offset < starts + lengths)
    return page[starts[holds][0] : offset + 1] if holds.any() else None


def _varlena_bytes(row: bytes, at: int) -> int:
    if row[at] == 1:
        return _POINTER_BYTES
    return row[at] >> 1 if row[at] & 1 else int.from_bytes(row[at : at + 4], "little") >> 2


def column_at(page: bytes, offset: int, attributes: Sequence[Attribute]) -> Attribute | None:
    row = _row_around(page, offset)
    if row is None or len(row) < _ROW_HEADER.size:
        return None
    counts, flags, at = _ROW_HEADER.unpack_from(row)
    present = int.from_bytes(row[_ROW_HEADER.size : at], "little") if flags & _HAS_NULLS else -1
    wanted = len(row) - 1
    for number, attribute in enumerate(attributes[: counts & _COLUMN_COUNT]):
        if not present >> number & 1:
            continue
        varies = attribute.length < 0
        if at <= wanted and not (varies and row[at]):  # A value with a short header is not padded.
            at += -at % _ALIGNMENTS[attribute.alignment]
        if at >= wanted:
            return attribute if at == wanted and varies and attribute.name else None
        at += _varlena_bytes(row, at) if varies else attribute.length
    return None
