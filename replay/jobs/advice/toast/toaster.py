"""What the server does with a row that is too wide: it compresses values, and moves them out."""

from collections.abc import Sequence
from typing import NamedTuple

WIDEST_PLAIN_ROW = 2032  # The server leaves a row of this size alone.
_WIDEST_ROW = 8160
ROW_HEADER = 24
_POINTER = 18
_SMALLEST_TOUCHED = 25
_LONGEST_WITH_SHORT_HEADER = 126
_MEAN_PADDING = 2


class Field(NamedTuple):
    """A value of variable length, on its way into a table."""

    raw_size: int
    stream_size: int  # Under its column's method; 0 if the server would not keep the stream.
    storage: str  # x, m or p, as in pg_attribute. EXTERNAL is x without a stream.


class StoredRow(NamedTuple):
    heap_bytes: int
    in_row_bytes: list[int]  # For each field.
    toast_bytes: list[int]  # For each field; 0 if it stays in the row.


def raw_size_in_row(stored_size: int) -> int:
    """Of an uncompressed value in a row, from its pg_column_size."""
    return max(stored_size - (1 if stored_size <= _LONGEST_WITH_SHORT_HEADER + 1 else 4), 0)


def _plain_size(raw_size: int) -> int:
    if not raw_size:  # It stands for null.
        return 0
    return raw_size + (1 if raw_size <= _LONGEST_WITH_SHORT_HEADER else 4 + _MEAN_PADDING)


class _Row:
    def __init__(self, fixed_bytes: int, fields: Sequence[Field]) -> None:
        self._fields = fields
        self.in_row = [_plain_size(field.raw_size) for field in fields]
        self._if_moved = [field.raw_size for field in fields]
        self.moved = [0] * len(fields)
        self.width = ROW_HEADER + fixed_bytes + sum(self.in_row)

    def largest_first(self, storage: str) -> list[int]:
        candidates = [
            index
            for index, field in enumerate(self._fields)
            if field.storage == storage and self.in_row[index] >= _SMALLEST_TOUCHED
        ]
        return sorted(candidates, key=self.in_row.__getitem__, reverse=True)

    def _resize(self, index: int, size: int) -> None:
        self.width += size - self.in_row[index]
        self.in_row[index] = size

    def compress(self, index: int) -> None:
        if stream_size := self._fields[index].stream_size:
            self._resize(index, stream_size + 8 + _MEAN_PADDING)
            self._if_moved[index] = stream_size + 4

    def move_out(self, index: int) -> None:
        self.moved[index] = self._if_moved[index]
        self._resize(index, _POINTER)

    def move_out_until(self, width: int, storage: str) -> None:
        for index in self.largest_first(storage):
            if self.width <= width:
                break
            self.move_out(index)


def store_row(fixed_bytes: int, fields: Sequence[Field], target: int = 0) -> StoredRow:
    """`target` is the table's toast_tuple_target, or 0 for the default."""
    row, target = _Row(fixed_bytes, fields), target or WIDEST_PLAIN_ROW
    if row.width > WIDEST_PLAIN_ROW:
        for index in row.largest_first("x"):
            if row.width <= target:
                break
            row.compress(index)
            if row.in_row[index] > target - ROW_HEADER:
                row.move_out(index)
        row.move_out_until(target, "x")
        # Values with STORAGE MAIN come last, and leave only if the row would not fit a page.
        for index in row.largest_first("m"):
            if row.width <= target:
                break
            row.compress(index)
        row.move_out_until(_WIDEST_ROW, "m")
    return StoredRow(row.width, row.in_row, row.moved)
