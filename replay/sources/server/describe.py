"""Put what a capture has learned of tables and columns into its summary."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np

from replay.model.server_facts import (
    ColumnFacts,
    ColumnSetting,
    PartitionedTable,
    ServerFacts,
    TableFacts,
)
from replay.model.summary import Summary
from replay.postgres.connection import Connection
from replay.sources.server.batching import DiskSize
from replay.sources.server.catalog import Attribute, Table
from replay.sources.server.census import RowCounts, counted_columns
from replay.sources.server.data_types import DataTypes
from replay.sources.server.dependents import Dependents
from replay.sources.server.on_disk import ALIGNMENTS
from replay.sources.server.weights import ColumnTotals


def _settings(table: Table) -> list[ColumnSetting]:
    return [ColumnSetting(a.name, a.storage, a.own_method) for a in table.varlenas]


def _fixed_bytes(table: Table) -> int:
    size = 0
    for attribute in table.attributes:
        if attribute.length > 0 and attribute.is_stored:
            size += -size % ALIGNMENTS[attribute.alignment] + attribute.length
    return size


def _row_shapes(table: Table, counts: RowCounts) -> list[list[int]]:
    shapes = np.zeros((len(counts.shapes), len(table.varlenas)), int)
    shapes[:, [attribute.readable for attribute in table.varlenas]] = counts.shapes
    listed: list[list[int]] = shapes.tolist()
    return listed


@dataclass(frozen=True)
class Describer:
    server: ServerFacts
    types: DataTypes
    tables: Mapping[int, Table]  # All that were listed, by oid.
    chosen: Collection[int]  # Empty for the whole database.
    sizes: Mapping[Table, DiskSize]
    counts: Mapping[Table, RowCounts]  # Of the tables that were read.
    totals: Mapping[tuple[int, int], ColumnTotals]

    def _above(self, table: Table) -> list[Table]:
        """The partitioned tables above it, nearest first."""
        parent = self.tables.get(table.parent or 0)
        return [parent, *self._above(parent)] if parent else []

    def _root(self, table: Table) -> Table:
        return [table, *self._above(table)][-1]

    def _whole_parents(self) -> set[Table]:
        """The partitioned tables of which every partition was read."""
        parents = [table for table in self.tables.values() if table.kind == "p"]
        unread = [t for t in self.tables.values() if t.kind != "p" and t not in self.counts]
        in_part = {parent for table in unread for parent in self._above(table)}
        return {p for p in parents if not self.chosen or p.oid in self.chosen} - in_part

    def _unseen_stored_bytes(self, table: Table) -> float:
        """Blocks that were not counted may point to whatever else the TOAST table holds."""
        if self.counts[table].weight == 1:
            return 0
        known = [self.totals.get((table.oid, a.number), ColumnTotals()) for a in table.varlenas]
        size = self.sizes[table]
        out_of_line = max(sum(totals.stored_bytes for totals in known) - size.heap_bytes, 0)
        return max(size.toast_bytes - out_of_line, 0)

    def _column(
        self, table: Table, attribute: Attribute, parents: list[Table], dependents: Dependents
    ) -> ColumnFacts:
        key, counts = (table.oid, attribute.number), self.counts[table]
        totals, data_type = self.totals.get(key, ColumnTotals()), self.types[attribute.type_oid]
        all_bytes = counts.column_bytes[counted_columns(table).index(attribute)] * counts.weight
        unseen = self._unseen_stored_bytes(table)
        ratio = totals.raw_bytes / max(totals.stored_bytes, 1)
        compresses = attribute.storage in "xm"
        return ColumnFacts(
            relation=table.relation,
            column=attribute.name,
            schema=table.schema,
            table=table.name,
            parents=[[parent.schema, parent.name] for parent in parents],
            method=(attribute.own_method or self.server.default_method) if compresses else "none",
            methods=self.server.methods,
            small_bytes=round(all_bytes - totals.stored_bytes),
            from_blocks=counts.weight != 1,
            storage=attribute.storage,
            has_own_method=attribute.own_method is not None,
            is_array=bool(data_type.element) and not data_type.base,
            sliced=data_type.sliced,
            stored_in_index=dependents.stored_in_index.get(key),
            computed_in_index=dependents.computed_in_index.get(key),
            update_hazard=dependents.update_hazards.get(key),
            unseen_raw_bytes=round(totals.unseen_raw_bytes + unseen * ratio),
            unseen_stored_bytes=round(unseen),
        )

    def _table(self, table: Table, dependents: Dependents) -> TableFacts:
        counts, size, root = self.counts[table], self.sizes[table], self._root(table)
        return TableFacts(
            relation=table.relation,
            schema=table.schema,
            table=table.name,
            is_materialized_view=table.kind == "m",
            root=None if root is table else (root.schema, root.name),
            root_relation=None if root is table else root.relation,
            owner=table.owner,
            is_logged=table.is_logged,
            rows=round(counts.rows * counts.weight),
            heap_bytes=size.heap_bytes,
            toast_bytes=size.toast_bytes,
            index_bytes=size.index_bytes,
            gin_bytes=size.gin_bytes,
            indexes=dependents.indexes[table.oid],
            fillfactor=table.option("fillfactor", 100),
            tuple_target=table.option("toast_tuple_target", 0),
            rows_read=table.rows_read + dependents.rows_fetched[table.oid],
            rows_written=table.rows_written,
            chunks_read=table.chunks_read,
            chunks_written=table.chunks_written,
            wide_rows=round(counts.wide_rows * counts.weight),
            narrow_bytes=round((counts.column_bytes.sum() - counts.wide_bytes) * counts.weight),
            fixed_bytes=_fixed_bytes(table),
            shape_columns=_settings(table),
            has_unread_columns=not all(attribute.readable for attribute in table.varlenas),
            row_shapes=_row_shapes(table, counts),
        )

    def describe(self, connection: Connection, summary: Summary) -> None:
        """Every column with large values, also in the partitions that have none yet."""
        names = defaultdict(set)
        for oid, number in self.totals:
            table = self.tables[oid]
            names[self._root(table)].add(table.attributes[number - 1].name)
        described = {t.oid: t for t in self.tables.values() if t in self.counts}
        described = {oid: table for oid, table in described.items() if self._root(table) in names}
        dependents = Dependents(connection, described, self.server.version)
        whole = self._whole_parents()
        for table in described.values():
            parents = [parent for parent in self._above(table) if parent in whole]
            summary.tables.append(self._table(table, dependents))
            summary.columns += [
                self._column(table, attribute, parents, dependents)
                for attribute in counted_columns(table)
                if attribute.name in names[self._root(table)]
            ]
        partitioned = [
            PartitionedTable(table.schema, table.name, _settings(table), table.owner)
            for table in self.tables.values()
            if table in whole and self._root(table) in names
        ]
        summary.server = replace(self.server, partitioned_tables=partitioned)
