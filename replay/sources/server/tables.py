"""Share a byte budget among a database's columns, and read a sample of their large values."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import psycopg

from replay.errors import ReplayError
from replay.kernels import codecs
from replay.model.blobs import spans
from replay.model.sampling import fair_level
from replay.model.selection import Selection
from replay.model.server_facts import ColumnFacts
from replay.model.summary import Summary, Totals
from replay.model.units import PAGE_SIZE, Kind, Method, Units
from replay.postgres.connection import Connection, one_line
from replay.sources.server import catalog
from replay.sources.server.catalog import Attribute, Table
from replay.sources.server.census import Census, Stratum, choose_rows, take_census
from replay.sources.server.values import Column, Row, as_units
from replay.system.progress import Progress

_FETCH_BYTES = 4 << 20


class TableReader:
    def __init__(
        self, connection: Connection, summary: Summary, selection: Selection, budget: int, seed: int
    ) -> None:
        self._connection = connection
        self._summary = summary
        self._selection = selection
        self._budget = budget
        self._seed = seed % 2**31
        self._server = catalog.describe_server(connection)
        if self._server.version < 140000:
            raise ReplayError(
                "values are read from PostgreSQL 14 or later, which has pg_column_compression; "
                "give an older server's relation files to `replay capture` instead"
            )
        self._missed: Counter[str] = Counter()

    def _wanted(self, table: Table) -> list[Attribute]:
        columns = self._selection.columns
        return [a for a in table.attributes if a.holds_units and (not columns or a.name in columns)]

    def _count(self, table: Table, attributes: Sequence[Attribute]) -> Census:
        census = take_census(self._connection, table, attributes, self._budget, self._seed)
        methods = self._selection.methods or Method.__members__
        kept = [stratum for stratum in census.strata if stratum.method.name in methods]
        self._summary.datums_filtered |= len(kept) < len(census.strata)
        return replace(census, strata=kept)

    def _fetch(self, column: Column, rows: list[Row], method: Method) -> Iterator[Units]:
        costs = np.array([row.stored_size + PAGE_SIZE // 8 for row in rows], np.int64)
        for span in spans(costs, _FETCH_BYTES):
            stored = column.stored(rows[span]) if column.reads_pages else {}
            units = as_units(list(stored.values()), column.origin)
            sound = np.ones(len(units), bool)
            inline = np.flatnonzero(units.rows["kind"] == Kind.inline_datum)
            for part in spans(units.raw_sizes[inline], _FETCH_BYTES):  # It may be in mid-write.
                sound[inline[part]] = codecs.try_decompress(units.select(inline[part]))[1]
            yield units.select(sound)
            had = {row for row, is_sound in zip(stored, sound, strict=True) if is_sound}
            rest = [row for row in rows[span] if row not in had]
            yield as_units(list(column.rebuilt(rest, method)), column.origin)

    def _read(self, census: Census, stratum: Stratum) -> Units:
        column = Column(self._connection, self._server, census.table, stratum.attribute)
        rows = choose_rows(self._connection, census, stratum, self._seed)
        units = Units.join(list(self._fetch(column, rows, stratum.method)))
        if len(units) < len(rows):
            self._missed[column.origin.label] += len(rows) - len(units)
        if not len(units):
            return units
        whole = stratum.allowance >= stratum.stored_bytes
        count = len(rows) if whole else max(stratum.count, len(rows))
        stored_bytes = sum(row.stored_size for row in rows) if whole else stratum.stored_bytes
        units.rows["weight"] = count * 100 / census.percent / len(units)
        sampled = Summary()
        sampled.add(units)
        # The server's own sum of sizes is known, so the sample is only trusted for the ratio.
        scale = stored_bytes * 100 / census.percent / sampled.total().stored_bytes
        kept = Selection(kinds=self._selection.kinds)
        for group, (number, stored, raw, *marked) in sampled.groups.items():
            if kept.keeps(group.kind, group.method, column.origin):
                self._summary.add_totals(
                    group, Totals(number, stored * scale, raw * scale, *marked)
                )
            else:
                self._summary.datums_filtered = True
        self._summary.estimated |= sampled.estimated
        return kept.apply(units)

    def _describe(self, census: Census, attribute: Attribute) -> ColumnFacts:
        table, server = census.table, self._server
        method = {"p": "pglz", "l": "lz4"}.get(attribute.compression or "", server.default_method)
        return ColumnFacts(
            table.relation,
            attribute.name,
            table.schema,
            table.name,
            table.parents,
            method if attribute.storage in "xm" else "none",
            server.methods,
            round(census.small_bytes[attribute.number]),
            census.percent < 100,
        )

    def _skip(self, what: str, error: psycopg.Error) -> None:
        """A table may be dropped, locked or unreadable; a lost connection ends the capture."""
        if self._connection.closed or self._connection.broken:
            raise error
        self._summary.notes.append(f"{what} was left out: {one_line(error)}.")

    def _count_all(self, progress: Progress) -> list[Census]:
        self._summary.columns_filtered = bool(self._selection.relations or self._selection.columns)
        tables, notes = catalog.list_tables(self._connection, self._selection), self._summary.notes
        censuses, forbidden = [], []
        for index, table in enumerate(tables):
            progress("counting values", index / len(tables))
            wanted = self._wanted(table)
            readable = [attribute for attribute in wanted if attribute.readable]
            if len(readable) < len(wanted):
                forbidden.append(table.relation)
            if readable and table.hides_rows:
                notes.append(f"Row security may hide rows of {table.relation} from this role.")
            try:
                with catalog.snapshot(self._connection):
                    censuses += [self._count(table, readable)] if readable else []
            except psycopg.Error as error:
                self._skip(table.relation, error)
        if forbidden:
            notes.append(f"This role may not read all columns of: {', '.join(forbidden)}.")
        if not censuses:
            raise ReplayError(" ".join(["no column could be read.", *notes]))
        return censuses

    def read(self, progress: Progress) -> Iterator[Units]:
        censuses = self._count_all(progress)
        strata = [stratum for census in censuses for stratum in census.strata]
        level = fair_level([stratum.stored_bytes for stratum in strata], self._budget)
        for stratum in strata:
            stratum.allowance = min(stratum.stored_bytes, level)
        done, planned = 0.0, sum(stratum.allowance for stratum in strata)
        for census in censuses:
            for attribute in dict.fromkeys(stratum.attribute for stratum in census.strata):
                self._summary.columns.append(self._describe(census, attribute))
            for stratum in census.strata:
                progress("reading values", done / planned)
                done += stratum.allowance
                try:
                    with catalog.snapshot(self._connection):
                        units = self._read(census, stratum)
                except psycopg.Error as error:
                    self._skip(f"{census.table.relation}.{stratum.attribute.name}", error)
                else:
                    yield units
        if self._missed:
            remedy = (
                "run CHECKPOINT first" if self._server.reads_files else "capture as a superuser"
            )
            missed = ", ".join(f"{name} ({count:,})" for name, count in self._missed.items())
            self._summary.notes.append(
                f"Values whose stored form cannot be rebuilt exactly from a SELECT were left out; "
                f"{remedy} to get them: {missed}."
            )
