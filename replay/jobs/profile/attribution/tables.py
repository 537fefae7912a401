"""Place each read in its table and column, and add the reads up."""

import functools
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import msgspec

from replay.jobs.profile.attribution.names import Database, Names, Relation
from replay.jobs.profile.attribution.reads import Read
from replay.jobs.profile.attribution.records import Access
from replay.jobs.profile.attribution.rows import Attribute, column_at
from replay.results.attribution import PLANNER_STATISTICS, ColumnReads, Reads, TableReads


class Table(NamedTuple):
    name: str
    database: str | None


class Placed(NamedTuple):
    read: Read
    table: Table | None
    column: Attribute | None


def _databases(reads: Sequence[Read], names: Names | None) -> dict[int, Database]:
    wanted: defaultdict[int, tuple[set[int], set[int]]] = defaultdict(lambda: (set(), set()))
    for read in reads:
        if not read.is_statistics:
            wanted[read.database][0].add(read.file)
            wanted[read.database][1].add(read.toast_table)
    return {
        oid: names.database(oid, files - {0}, toast_tables - {0}) if names else Database()
        for oid, (files, toast_tables) in wanted.items()
    }


def _relation(read: Read, database: Database) -> Relation | None:
    if read.toast_table:
        return database.by_toast_table.get(read.toast_table)
    return database.by_file.get(read.file)


def _only_column(relation: Relation) -> Attribute | None:
    candidates = [each for each in relation.attributes if each.name and each.length < 0]
    return candidates[0] if len(candidates) == 1 else None


def place(reads: Sequence[Read], pages: Mapping[bytes, bytes], names: Names | None) -> list[Placed]:
    databases = _databases(reads, names)

    @functools.cache
    def column(relation: Relation, page_key: bytes, offset: int) -> Attribute | None:
        page = pages.get(page_key)
        return (page and column_at(page, offset, relation.attributes)) or _only_column(relation)

    def placed(read: Read) -> Placed:
        if read.is_statistics:
            return Placed(read, Table(PLANNER_STATISTICS, None), None)
        database = databases[read.database]
        if relation := _relation(read, database):
            page_key = read.page_key if read.page_key in pages else b""
            found = column(relation, page_key, read.page_offset if page_key else 0)
            return Placed(read, Table(relation.table, database.name), found)
        return Placed(read, None, None)

    return list(_with_likely_columns(list(map(placed, reads))))


def _likeness(each: Placed) -> tuple[object, ...]:
    """Reads that agree in this are taken to be of the same columns."""
    read = each.read
    return each.table, read.query_id, read.access, read.full_bytes.bit_length(), read.caller


def _with_likely_columns(placed: Sequence[Placed]) -> Iterable[Placed]:
    """Only some pages were copied. Reads on the others are divided up like the reads on those."""
    known: defaultdict[tuple[object, ...], Counter[Attribute]] = defaultdict(Counter)
    for each in placed:
        if each.column:
            known[_likeness(each)][each.column] += 1
    for each in placed:
        columns = known.get(_likeness(each)) if each.read.file and not each.column else None
        if not columns:
            yield each
            continue
        for column, count in columns.items():
            read = each.read._replace(weight=each.read.weight * count / columns.total())
            yield Placed(read, each.table, column)


def total(reads: Sequence[Read]) -> Reads:
    def values(some: Iterable[Read]) -> float:
        return sum(read.weight for read in some)

    def read_bytes(some: Iterable[Read]) -> int:
        return round(sum(read.weight * read.read_bytes for read in some))

    whole, prefixes, copies = (
        [read for read in reads if read.access == access]
        for access in (Access.WHOLE, Access.PREFIX, Access.COPY)
    )
    return Reads(
        values=round(values(reads)),
        bytes=read_bytes(reads),
        whole_values=round(values(whole)),
        whole_bytes=read_bytes(whole),
        prefix_values=round(values(prefixes)),
        prefix_bytes=read_bytes(prefixes),
        prefix_full_bytes=round(sum(read.weight * read.full_bytes for read in prefixes)),
        copied_values=round(values(copies)),
        copied_bytes=read_bytes(copies),
        out_of_line_values=round(values(read for read in reads if read.toast_table)),
        stored_bytes=round(sum(read.weight * read.stored_bytes for read in reads)),
        repeated=values(read for read in reads if read.is_repeat) / (values(reads) or 1),
    )


def by_table(placed: Sequence[Placed]) -> list[TableReads]:
    grouped: defaultdict[Table, defaultdict[str | None, list[Read]]]
    grouped = defaultdict(lambda: defaultdict(list))
    for read, table, column in placed:
        if table:
            grouped[table][column.name if column else None].append(read)
    rows = []
    for table, columns in grouped.items():
        column_rows = [
            ColumnReads(column=column, **msgspec.structs.asdict(total(reads)))
            for column, reads in columns.items()
        ]
        column_rows.sort(key=lambda row: -row.bytes)
        whole_table = total([read for reads in columns.values() for read in reads])
        rows.append(
            TableReads(
                table=table.name,
                database=table.database,
                columns=column_rows,
                **msgspec.structs.asdict(whole_table),
            )
        )
    return sorted(rows, key=lambda row: -row.bytes)
