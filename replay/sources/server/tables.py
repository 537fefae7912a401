"""Share a byte budget among a database's columns, and read a sample of their large values."""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from replay.errors import ReplayError
from replay.model.blobs import Array
from replay.model.selection import Selection
from replay.model.summary import Summary
from replay.model.units import Units
from replay.postgres.connection import Connection
from replay.sources.server import batching, catalog, user_code
from replay.sources.server.attempts import Attempts, listed
from replay.sources.server.batching import DiskSize, Group
from replay.sources.server.catalog import Table
from replay.sources.server.census import Census, RowCounts
from replay.sources.server.data_types import DataTypes
from replay.sources.server.describe import Describer
from replay.sources.server.fetch import Fetcher
from replay.sources.server.fetched import Fetched
from replay.sources.server.strata import Tally
from replay.sources.server.weights import Weigher
from replay.system.progress import Progress

_OLDEST_SERVER = 140000
_STATISTICS = ("pg_statistic", "pg_statistic_ext_data")
_TABLES_MEASURED_AT_ONCE = 128
_SHAPES_IN_ALL = 40_000
_SHAPES_OF_A_TABLE = (4, 400)


@contextlib.contextmanager
def _reading(connection: Connection) -> Iterator[None]:
    """Rows are found by their place, and a view that took a table's name is refused."""
    with catalog.snapshot(connection):
        connection.execute(
            "set local enable_tidscan = on; set local random_page_cost = 1;"
            "set local enable_bitmapscan = off; set local enable_sort = off;"
            "set local work_mem = '32MB';"
            "select set_config(name, 'view, foreign-table', true) from pg_settings"
            " where name = 'restrict_nonsystem_relation_kind'"
        )
        yield


class TableReader:
    """Without `catalogs`, the only system catalogs that are read are the planner's statistics."""

    def __init__(
        self,
        connection: Connection,
        summary: Summary,
        selection: Selection,
        budget: int,
        seed: int,
        *,
        catalogs: bool = True,
    ) -> None:
        if connection.info.server_version < _OLDEST_SERVER:
            raise ReplayError(
                "values are read from PostgreSQL 14 or later, which has pg_column_compression; "
                "give an older server's relation files to `replay capture` instead"
            )
        self._connection = connection
        self._summary = summary
        self._selection = selection
        self._budget = budget
        self._seed = seed
        self._catalogs = catalogs
        with catalog.snapshot(connection):
            self._server = catalog.describe_server(connection)
            self._access = catalog.describe_access(connection)
            self._chosen = catalog.named_tables(connection, selection)
            self._tables = {t.oid: t for t in catalog.list_tables(connection, self._chosen)}
            used = {a.type_oid for table in self._tables.values() for a in table.varlenas}
            self._types = DataTypes(connection, used)
        self._attempts = Attempts(connection)
        self._weigher = Weigher(summary, selection, self._tables)
        self._counts: dict[Table, RowCounts] = {}

    def _wanted(self, table: Table) -> list[catalog.Attribute]:
        is_spared = table.is_catalog and not self._catalogs and not self._chosen
        if table.kind == "p" or (is_spared and table.name not in _STATISTICS):
            return []
        names = self._selection.columns
        return [
            attribute
            for attribute in table.varlenas
            if self._types[attribute.type_oid].compressible
            and (not names or attribute.name in names)
            and (attribute.readable or not is_spared)
        ]

    def _readable_tables(self) -> list[Table]:
        wanted = {table: self._wanted(table) for table in self._tables.values()}
        known = {attribute.name for columns in wanted.values() for attribute in columns}
        if unknown := set(self._selection.columns) - known:
            raise ReplayError(f"none of these tables has a compressible column {min(unknown)}")
        forbidden = [t.relation for t in wanted if not all(a.readable for a in wanted[t])]
        if forbidden:
            self._summary.columns_filtered = True
            # The user's own tables come first, since the list is cut short.
            forbidden.sort(key=lambda name: name.startswith("pg_catalog."))
            self._summary.notes.append(f"This role may not read all of: {listed(forbidden)}.")
        readable = [t for t in wanted if any(a.readable for a in wanted[t])]
        for table in readable:
            if table.hides_rows:
                reason = "its row security policy would run with this role's rights"
                self._attempts.left_out[table] = reason
            elif not table.is_heap:
                self._attempts.left_out[table] = "its access method is not heap"
        return readable

    def _measure(self, tables: Sequence[Table]) -> dict[Table, DiskSize]:
        sizes: dict[Table, DiskSize] = {}
        measure = functools.partial(batching.measure, self._connection)
        with catalog.snapshot(self._connection):
            for some in batching.in_slices(tables, _TABLES_MEASURED_AT_ONCE):
                for measured in self._attempts.run(some, measure):
                    sizes |= measured
        return sizes

    def _count(self, groups: list[Group], census: Census, progress: Progress) -> Tally:
        oids = [table.oid for group in groups for table in group]
        for oid, reason in user_code.tables_that_run_code(self._connection, oids).items():
            self._attempts.left_out[self._tables[oid]] = reason
        tally = Tally(census.budget)
        for index, group in enumerate(groups):
            progress("counting values", index / len(groups))
            for counted, counts in self._attempts.run(group, census.take):
                tally.merge(counted)
                self._counts |= counts
        return tally

    def _fetch(
        self, groups: list[Group], strata: Array, sample: Array, progress: Progress
    ) -> Iterator[Units]:
        fetcher = Fetcher(self._connection, self._access, self._types)

        def fetch(group: Group) -> tuple[Array, Array, list[Fetched]]:
            oids = [table.oid for table in group]
            chosen = sample[np.isin(sample["table"], oids)]
            return strata[np.isin(strata["code"] >> 32, oids)], chosen, fetcher.fetch(group, chosen)

        with_values = set(np.unique(sample["table"]).tolist())
        done, planned = 0, int(sample["stored_size"].sum())
        for group in groups:
            tables = [table for table in group if table.oid in with_values]
            if tables:
                progress("reading values", done / planned)
            for own_strata, chosen, fetched in self._attempts.run(tables, fetch):
                done += int(chosen["stored_size"].sum())
                yield from self._weigher.weigh(own_strata, chosen, fetched)

    def _leave_notes(self) -> None:
        summary = self._summary
        summary.notes += self._attempts.notes()
        summary.columns_filtered |= bool(
            self._selection.relations or self._selection.columns or self._attempts.left_out
        )
        if not self._counts and (self._catalogs or summary.columns_filtered):
            raise ReplayError(" ".join(["no column could be read.", *summary.notes]))
        missed = {
            column: count
            for column, count in self._weigher.missed.items()
            if self._catalogs or not column.startswith("pg_catalog.")
        }
        if missed:
            remedy = "run CHECKPOINT first" if self._access.page_call else "capture as a superuser"
            summary.notes.append(
                "Values whose stored form cannot be rebuilt exactly from a SELECT were left out; "
                f"{remedy} to get them: {listed([f'{c} ({n:,})' for c, n in missed.items()])}."
            )

    def _unread(self) -> list[str]:
        tables = [
            table.relation
            for table in self._tables.values()
            if not table.is_catalog and self._wanted(table)
            if table not in self._counts or table in self._attempts.left_out
        ]
        sampled = {group.origin.label for group in self._summary.groups}
        columns = [name for name in self._weigher.missed if name not in sampled]
        return tables + [name for name in columns if not name.startswith("pg_catalog.")]

    def read(self, progress: Progress) -> Iterator[Units]:
        progress("measuring tables", None)
        sizes = self._measure(self._readable_tables())
        rounds = batching.rounds(sizes, batching.most_blocks(self._budget))
        shapes = int(np.clip(_SHAPES_IN_ALL // max(len(sizes), 1), *_SHAPES_OF_A_TABLE))
        left = self._budget  # One huge value can overdraw it, so each round is sure of a part.
        for index, groups in enumerate(rounds):
            budget = max(left, self._budget // len(rounds)) // (len(rounds) - index)
            census = Census(
                self._connection,
                self._types,
                sizes,
                self._selection,
                self._summary,
                budget,
                batching.most_blocks(self._budget),
                self._seed,
                shapes,
            )
            with _reading(self._connection):
                tally = self._count(groups, census, progress)
                sample = tally.sample()
                yield from self._fetch(groups, tally.strata(), sample, progress)
            left -= int(sample["stored_size"].sum())
        counts = {t: c for t, c in self._counts.items() if t not in self._attempts.left_out}
        self._leave_notes()
        describer = Describer(
            replace(self._server, unread=self._unread()),
            self._types,
            self._tables,
            self._chosen,
            sizes,
            counts,
            self._weigher.columns,
        )
        with catalog.snapshot(self._connection):
            describer.describe(self._connection, self._summary)
