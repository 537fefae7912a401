"""The size on disk of a table that is loaded afresh under other methods.

The method of one value decides where the others in its row go, so the server's handling of whole
rows is simulated. A sample of the wide rows gives the heap. The sample of large values is far more
exact, so each of those is simulated too, in a sampled row like its own. Their results replace those
of the large values in the sampled rows.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from replay.jobs.advice.methods import UNCOMPRESSED
from replay.jobs.advice.toast import pages
from replay.jobs.advice.toast.specimens import Specimens, Value, incompressible
from replay.jobs.advice.toast.toaster import (
    ROW_HEADER,
    WIDEST_PLAIN_ROW,
    Field,
    StoredRow,
    store_row,
)
from replay.jobs.advice.toast.values import Values
from replay.model.server_facts import TableFacts
from replay.model.units import LARGE_VALUE
from replay.results.advise import DiskSize

_FEWEST_ROWS, _MOST_ROWS = 4, 500


class _Row(NamedTuple):
    count_in_table: float
    fixed_bytes: int
    values: list[Value]


class TableModel:
    """One table, or partitions with the same columns and options.

    `cells` bounds the work. Values with no specimen in their own column compress like the table's
    other values if `guesses`, and otherwise not at all.
    """

    def __init__(
        self,
        members: Sequence[TableFacts],
        values: Mapping[str, Values],
        cells: int,
        *,
        guesses: bool = True,
    ) -> None:
        self._members = members
        self._names = [column.name for column in members[0].shape_columns]
        self._storages = [column.storage for column in members[0].shape_columns]
        self._as_stored = [None for _ in self._names]
        rows_a_sample = cells // len(self._names) // (len(values) + 1)
        count = min(max(rows_a_sample, _FEWEST_ROWS), _MOST_ROWS)
        self._columns = [Specimens(values.get(name), count) for name in self._names]
        self._of_all = Specimens(Values.join([*values.values()]) if guesses else None, count)
        self.has_guessed = False
        self._rows = self._sampled_rows(min(max(cells // len(self._names), count), _MOST_ROWS))
        self._is_large = [self._large_values_of(row) for row in self._rows]
        self._placed = [self._rows_for(index) for index in range(len(self._names))]
        self._spread = self._closest_spread()
        self._sizes: dict[tuple[str | None, ...], DiskSize] = {}

    def _value(self, column: Specimens, storage: str, cell: int) -> Value:
        if own := column.like(cell):
            return own
        guessed = self._of_all.like(cell)
        if not guessed:
            return incompressible(cell)
        self.has_guessed = True
        was_tried = storage != "e" and cell > max(WIDEST_PLAIN_ROW, self._members[0].tuple_target)
        return guessed.refused_by(self._of_all.method) if was_tried else guessed

    def _values(self, shape: Sequence[int]) -> list[Value]:
        return list(map(self._value, self._columns, self._storages, shape))

    def _with_refusals(self, row: _Row) -> _Row:
        """A small value is moved out only after the codec has been tried on all of its row."""
        moved = self._store(row, self._as_stored).toast_bytes
        if not any(0 < size <= LARGE_VALUE for size in moved):
            return row
        values = [
            value.refused_by(column.method or self._of_all.method) if storage != "e" else value
            for value, column, storage in zip(
                row.values, self._columns, self._storages, strict=True
            )
        ]
        return row._replace(values=values)

    def _sampled_rows(self, most: int) -> list[_Row]:
        sampled = [(member, shape) for member in self._members for shape in member.row_shapes]
        counts = np.array([member.wide_rows / len(member.row_shapes) for member, _ in sampled])
        if len(sampled) > most:
            sampled = [sampled[index] for index in pages.systematic_sample(counts, most)]
            counts = np.full(most, counts.sum() / most)
        return [
            self._with_refusals(_Row(count, member.fixed_bytes, self._values(shape)))
            for count, (member, shape) in zip(counts.tolist(), sampled, strict=True)
        ]

    def _narrow_rows(self, spread: float) -> list[tuple[int, float]]:
        """Only their mean width is known. `spread` is how far they lie around it."""
        count = sum(member.rows - member.wide_rows for member in self._members)
        if count <= 0:
            return []
        mean = sum(member.narrow_bytes for member in self._members) / count
        reach = spread * max(min(mean, LARGE_VALUE - mean), 0)
        widths = ROW_HEADER + self._members[0].fixed_bytes + np.linspace(-reach, reach, 9) + mean
        return [(round(width), count / len(widths)) for width in widths]

    def _closest_spread(self) -> float:
        """Rows of one width leave other gaps than mixed ones, and the table's size tells which."""
        if not self._narrow_rows(0):
            return 0
        real = sum(member.heap_bytes for member in self._members)
        return min((0, 1), key=lambda s: abs(self._estimate(self._as_stored, s).heap_bytes - real))

    def _store(self, row: _Row, methods: Sequence[str | None]) -> StoredRow:
        fields = [
            Field(
                value.raw_size,
                value.stream_size(method),
                "x" if storage == "e" or (storage == "m" and method == UNCOMPRESSED) else storage,
            )
            for value, method, storage in zip(row.values, methods, self._storages, strict=True)
        ]
        return store_row(row.fixed_bytes, fields, self._members[0].tuple_target)

    def _large_values_of(self, row: _Row) -> list[bool]:
        """Which of them the capture counts among its column's large values."""
        moved = self._store(row, self._as_stored).toast_bytes
        limit = max(LARGE_VALUE, self._members[0].tuple_target)
        return [
            bool(column.large)
            and bool(
                value.method or value.stored_size > limit or (out and column.small_moved_sizes)
            )
            for value, column, out in zip(row.values, self._columns, moved, strict=True)
        ]

    def _rows_for(self, index: int) -> list[_Row]:
        """Each large value of a column, in a sampled row that has one of the same rank."""
        column = self._columns[index]
        pairs = zip(self._rows, self._is_large, strict=True)
        hosts = [row for row, is_large in pairs if is_large[index]] or self._rows
        hosts = sorted(hosts, key=lambda row: row.values[index].stored_size)
        counts = np.array(column.counts)
        ranks = ((np.cumsum(counts) - counts / 2) / (counts.sum() or 1) * len(hosts)).astype(int)
        rows = []
        for value, count, rank in zip(column.large, column.counts, ranks.tolist(), strict=True):
            _, fixed_bytes, values = hosts[rank]
            rows.append(_Row(count, fixed_bytes, [*values[:index], value, *values[index + 1 :]]))
        return rows

    def _estimate(self, methods: Sequence[str | None], spread: float) -> DiskSize:
        widths, moved, correction = self._narrow_rows(spread), [], 0.0
        for row, is_large in zip(self._rows, self._is_large, strict=True):
            stored = self._store(row, methods)
            widths.append((stored.heap_bytes, row.count_in_table))
            for index, size in enumerate(stored.toast_bytes):
                if is_large[index]:
                    correction -= stored.in_row_bytes[index] * row.count_in_table
                elif size:
                    moved.append((size, row.count_in_table))
        for index, rows in enumerate(self._placed):
            for row in rows:
                stored = self._store(row, methods)
                correction += stored.in_row_bytes[index] * row.count_in_table
                if stored.toast_bytes[index]:
                    moved.append((stored.toast_bytes[index], row.count_in_table))
        heap = pages.heap_pages(widths, correction, self._members[0].fillfactor)
        chunks, index_leaves = pages.toast_pages(moved)
        shares = np.array([member.rows for member in self._members], float)
        shares /= shares.sum()
        return DiskSize.of(
            pages.table_bytes(heap * shares),
            pages.table_bytes(chunks * shares) + pages.index_bytes(index_leaves * shares),
        )

    def size(self, methods: Mapping[str, str]) -> DiskSize:
        """With these methods by column; the values of the other columns stay as they are."""
        in_order = tuple(methods.get(name) for name in self._names)
        if in_order not in self._sizes:
            self._sizes[in_order] = self._estimate(in_order, self._spread)
        return self._sizes[in_order]
