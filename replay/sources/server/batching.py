"""Measure the tables, and cut the work on them into statements and transactions."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from replay.model.units import PAGE_SIZE
from replay.postgres.connection import Connection
from replay.sources.server.catalog import Table

_TABLES_IN_A_STATEMENT = 64
_BYTES_OF_A_GROUP = 64 << 20
_BLOCKS_IN_AN_EXTENT = 32
_HEAP_BYTES_IN_A_ROUND = 1 << 30
_SMALLEST_HEAP_SAMPLE = 256 << 20
_END_OF_BLOCKS = 2**32 - 1
_GIN = 2742

Group = Sequence[Table]  # Tables with the same columns, which one statement can read together.


class DiskSize(NamedTuple):
    blocks: int  # Of the heap's main fork.
    heap_bytes: int
    toast_bytes: int
    index_bytes: int
    gin_bytes: int  # The part of that in GIN indexes.


class Extent(NamedTuple):
    """A range of a table's blocks."""

    table: Table
    first: int
    blocks: int
    is_last: bool  # It takes in whatever the table has grown by since it was measured.

    @property
    def sql(self) -> str:
        if self.is_last and not self.first:
            return f"only {self.table.sql}"
        end = _END_OF_BLOCKS if self.is_last else self.first + self.blocks
        return f"only {self.table.sql} where ctid >= '({self.first},0)' and ctid < '({end},0)'"


def in_slices(tables: Sequence[Table], size: int) -> list[Sequence[Table]]:
    return [tables[first : first + size] for first in range(0, len(tables), size)]


def measure(connection: Connection, tables: Sequence[Table]) -> dict[Table, DiskSize]:
    rows = connection.execute(
        # pg_table_size would look at the files of the TOAST table and its index a second time.
        "select pg_relation_size(heap), pg_relation_size(heap, 'fsm')"
        " + pg_relation_size(heap, 'vm') + pg_relation_size(heap, 'init'),"
        " pg_indexes_size(heap), pg_total_relation_size(nullif(toast, 0)),"
        " (select sum(pg_relation_size(indexrelid))::int8 from pg_index"
        f"  join pg_class on oid = indexrelid where indrelid = heap and relam = {_GIN})"
        " from unnest(%s::oid[], %s::oid[]) as given(heap, toast)",
        [[table.oid for table in tables], [table.toast_oid for table in tables]],
    )
    sizes = {}
    for table, row in zip(tables, rows.fetchall(), strict=True):
        main, maps, indexes, toast, gin = (size or 0 for size in row)  # A dropped table has none.
        sizes[table] = DiskSize(main // PAGE_SIZE, main + maps, toast, indexes, gin)
    return sizes


def most_blocks(budget: int) -> int:
    """Of a larger heap, only this many blocks are counted."""
    return max(4 * budget, _SMALLEST_HEAP_SAMPLE) // PAGE_SIZE


def extents(table: Table, blocks: int, longest: int, most: int, seed: int) -> list[Extent]:
    """All of a table, or about `most` blocks of it that are evenly spread."""
    if blocks <= most:
        firsts = range(0, max(blocks, 1), longest)
        return [Extent(table, n, min(longest, blocks - n), n == firsts[-1]) for n in firsts]
    length = min(longest, _BLOCKS_IN_AN_EXTENT)
    count = most // length
    edges = [blocks * n // count for n in range(count + 1)]
    # A place by chance within each stretch, so that data with a period cannot fool the sample.
    return [
        Extent(table, start + hash((seed, start)) % (end - start - length + 1), length, False)
        for start, end in itertools.pairwise(edges)
    ]


def statements(parts: Sequence[Extent], longest: int) -> Iterator[list[Extent]]:
    """Runs of extents with at most `longest` blocks in all."""
    run: list[Extent] = []
    blocks = 0
    for extent in parts:
        if run and (blocks + extent.blocks > longest or len(run) == _TABLES_IN_A_STATEMENT):
            yield run
            run, blocks = [], 0
        run.append(extent)
        blocks += extent.blocks
    yield run


def _groups(sizes: Mapping[Table, DiskSize]) -> Iterator[Group]:
    alike = defaultdict(list)
    for table in sizes:
        alike[table.attributes].append(table)
    for tables in alike.values():
        group: list[Table] = []
        held = 0
        for table in tables:
            size = sizes[table].heap_bytes + sizes[table].toast_bytes
            if group and (held + size > _BYTES_OF_A_GROUP or len(group) == _TABLES_IN_A_STATEMENT):
                yield group
                group, held = [], 0
            group.append(table)
            held += size
        yield group


def rounds(sizes: Mapping[Table, DiskSize], most: int) -> list[list[Group]]:
    """Groups for one transaction each, so that no snapshot holds VACUUM back for long.

    Those with the least in TOAST come first: what they leave of the budget goes to the later ones.
    """
    found: list[list[Group]] = [[]]
    room = _HEAP_BYTES_IN_A_ROUND
    for group in sorted(_groups(sizes), key=lambda g: sum(sizes[t].toast_bytes for t in g)):
        counted = sum(min(sizes[table].blocks, most) for table in group) * PAGE_SIZE
        if found[-1] and counted > room:
            found.append([])
            room = _HEAP_BYTES_IN_A_ROUND
        found[-1].append(group)
        room -= counted
    return found
