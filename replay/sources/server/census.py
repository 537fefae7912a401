"""One pass over a heap, which tells the size and method of every value without reading it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from replay.model.blobs import Array
from replay.model.sampling import scramble
from replay.model.selection import Selection
from replay.model.summary import Summary
from replay.model.units import LARGE_VALUE, Method
from replay.postgres.connection import Connection, encoded
from replay.postgres.spelling import identifier
from replay.sources.server import batching
from replay.sources.server.batching import DiskSize, Extent, Group
from replay.sources.server.catalog import Attribute, Table
from replay.sources.server.data_types import DataTypes
from replay.sources.server.strata import VALUE, Tally, stratum_codes

_LARGEST_ANSWER = 8 << 20
_MOST_WIDE_ROWS_IN_A_BLOCK = 185
_LARGEST_PADDING = 8
_METHOD_SHIFT = 30
_RAW_SIZE_SHIFT = 32


@dataclass
class RowCounts:
    """Of one table. Where only some blocks were counted, `weight` scales up to all."""

    weight: float
    rows: int
    wide_rows: int
    column_bytes: Array  # For each column that was counted, the sum of pg_column_size.
    wide_bytes: int
    shapes: Array  # The wide rows with the lowest keys: a size for each column that was counted.
    keys: Array

    def add_shapes(self, shapes: Array, keys: Array, most: int) -> None:
        self.wide_rows += len(shapes)
        self.wide_bytes += int(np.abs(shapes).sum())
        shapes, keys = np.concatenate([self.shapes, shapes]), np.concatenate([self.keys, keys])
        lowest = keys.argsort()[:most]
        self.shapes, self.keys = shapes[lowest], keys[lowest]


def counted_columns(table: Table) -> list[Attribute]:
    return [attribute for attribute in table.varlenas if attribute.readable]


def _wide_row(columns: int) -> np.dtype[np.void]:
    """As the query packs it. Each word has a value's raw size, method and stored size."""
    place = [("block", ">u4"), ("line", ">u2"), ("xmin", ">u4")]
    return np.dtype([*place, ("words", ">i8", (columns,))])


@dataclass(frozen=True)
class Census:
    connection: Connection
    types: DataTypes
    sizes: Mapping[Table, DiskSize]
    selection: Selection
    summary: Summary  # Learns whether the selection left out a method.
    budget: int
    most_blocks: int  # Of one table.
    seed: int
    most_shapes: int

    def _query(self, columns: Sequence[Attribute], extents: Sequence[Extent]) -> str:
        """For each extent: its rows, the bytes of each column, and its wide rows packed."""
        sizes, words, signs = [], [], []
        for attribute in columns:
            value = f"v{attribute.number}"
            size = f"coalesce(pg_column_size({value}), 0)"
            word = (
                f"{size} | case pg_column_compression({value})"
                f" when 'pglz' then {Method.pglz << _METHOD_SHIFT}"
                f" when 'lz4' then {Method.lz4 << _METHOD_SHIFT} else 0 end"
            )
            signs.append(f"pg_column_compression({value}) is not null")
            if self.types[attribute.type_oid].sliced:
                word += f" | (coalesce(octet_length({value}), 0)::int8 << {_RAW_SIZE_SHIFT})"
                signs.append(f"{size} = octet_length({value})")  # It is out of line.
            sizes.append(size)
            words.append(f"int8send({word})")
        named = ", ".join(f"{identifier(a.name)} as v{a.number}" for a in columns)
        rows = " union all ".join(
            f"select {number} as extent, ctid, xmin, {named} from {extent.sql}"
            for number, extent in enumerate(extents)
        )
        return (
            f"select extent, count(*), array[{', '.join(f'sum({size})' for size in sizes)}],"
            f" string_agg(tidsend(ctid) || xidsend(xmin) || {' || '.join(words)}, '')"
            f" filter (where 0::int8 + {' + '.join(sizes)} > {LARGE_VALUE} or {' or '.join(signs)})"
            f" from ({rows}) as counted group by extent"
        )

    def _large_values(
        self, columns: Sequence[Attribute], rows: Array, tables: Array, thresholds: Array
    ) -> tuple[Array, Array]:
        """The units among wide rows, and the row of each."""
        words = rows["words"].astype(np.int64)
        stored = words & (1 << _METHOD_SHIFT) - 1
        methods, raw = words >> _METHOD_SHIFT & 3, words >> _RAW_SIZE_SHIFT
        padding = np.array([attribute.default_size for attribute in columns]) - stored
        is_default = (padding >= 0) & (padding < _LARGEST_PADDING)
        is_large = (stored > thresholds[:, None]) & ~is_default
        is_out_of_line = (stored == raw) & (raw > 0)
        is_wanted = [
            self.types[attribute.type_oid].compressible
            and (not self.selection.columns or attribute.name in self.selection.columns)
            for attribute in columns
        ]
        is_unit = ((methods != Method.none) | is_large | is_out_of_line) & is_wanted
        if self.selection.methods:
            is_kept = np.isin(methods, [Method[name] for name in self.selection.methods])
            self.summary.datums_filtered |= bool((is_unit & ~is_kept).any())
            is_unit &= is_kept
        row, column = np.nonzero(is_unit)
        values = np.empty(len(row), VALUE)
        for name in ("block", "line", "xmin"):
            values[name] = rows[name][row]
        values["table"] = tables[row]
        values["column"] = np.array([attribute.number for attribute in columns])[column]
        values["method"] = methods[row, column]
        values["stored_size"], values["raw_size"] = stored[row, column], raw[row, column]
        values["has_twin"] = sum(sizes[row] == stored[row, column] for sizes in stored.T) > 1
        values["stratum"] = stratum_codes(values)
        return values, row

    def _count(self, extents: list[Extent], tally: Tally, counts: dict[Table, RowCounts]) -> None:
        columns = counted_columns(extents[0].table)
        query = encoded(self.connection, self._query(columns, extents))
        tables, packed = [], []
        for number, count, sums, wide in self.connection.execute(query, binary=True).fetchall():
            table = extents[number].table
            counts[table].rows += count
            counts[table].column_bytes += sums
            tables.append(table)
            packed.append(wide or b"")
        layout = _wide_row(len(columns))
        rows = np.frombuffer(b"".join(packed), layout)
        if not len(rows):
            return
        lengths = [len(wide) // layout.itemsize for wide in packed]
        oids = np.repeat([table.oid for table in tables], lengths).astype(np.uint64)
        salts = scramble(oids << 32 | self.seed % 2**32)
        keys = scramble(salts ^ (rows["block"].astype(np.uint64) << 16 | rows["line"]))
        targets = [max(table.option("toast_tuple_target", 0), LARGE_VALUE) for table in tables]
        values, row = self._large_values(columns, rows, oids, np.repeat(targets, lengths))
        values["key"] = keys[row]
        tally.add(values, np.repeat([counts[table].weight for table in tables], lengths)[row])
        stored = rows["words"] & (1 << _METHOD_SHIFT) - 1
        shapes = np.where(rows["words"] >> _METHOD_SHIFT & 3, -stored, stored)
        for table, end, length in zip(tables, np.cumsum(lengths).tolist(), lengths, strict=True):
            own = slice(end - length, end)
            counts[table].add_shapes(shapes[own], keys[own], self.most_shapes)

    def take(self, group: Group) -> tuple[Tally, dict[Table, RowCounts]]:
        width = len(counted_columns(group[0]))
        longest = _LARGEST_ANSWER // (_MOST_WIDE_ROWS_IN_A_BLOCK * _wide_row(width).itemsize)
        most = self.most_blocks
        tally, counts, extents = Tally(self.budget), {}, []
        no_shapes, no_keys = np.empty((0, width), np.int64), np.empty(0, np.uint64)
        for table in group:
            blocks = self.sizes[table].blocks
            own = batching.extents(table, blocks, longest, most, self.seed)
            weight = blocks / sum(extent.blocks for extent in own) if blocks > most else 1
            counts[table] = RowCounts(weight, 0, 0, np.zeros(width, int), 0, no_shapes, no_keys)
            extents += own
        for run in batching.statements(extents, longest):
            self._count(run, tally, counts)
        return tally, counts
