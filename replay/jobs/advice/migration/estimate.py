"""The WAL and the dead space that rewriting a table's values makes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from replay.cyext.heap import CHUNK_SIZE
from replay.jobs.advice.migration.change import Change
from replay.jobs.advice.migration.rewrite import Rewrite, Stored
from replay.model.server_facts import ServerFacts, TableFacts
from replay.model.units import LARGE_VALUE, PAGE_SIZE, Kind

# Bytes of WAL, beside the data itself.
_CHUNK_INSERT = 72
_CHUNK_DELETE = 56
_INDEX_INSERT = 72
_ROW_UPDATE = 190  # The row is locked when it is picked, and again while its values are stored.
# Bytes in a page.
_CHUNK_HEADER = 48
_CHUNK_INDEX_ENTRY = 22
_ROW_HEADER = 28
_POINTER = 18

# What wal_compression typically leaves of a page of compressed values, and of any other page.
_IMAGE_RATIOS = {"off": (1, 1), "pglz": (1, 0.5), "lz4": (0.95, 0.5), "zstd": (0.8, 0.35)}

# A GIN index takes all keys of a row again. They wait in a list, and are merged when that is full.
# These are multiples of the part of the index that the rewritten rows have, as measured on jsonb.
_GIN_LIST_BYTES = 4 << 20
_GIN_LISTED = 0.7
_GIN_MERGED = 2.7
_NOTABLE_GIN_PART = 0.1

_BATCH_BYTES = 8 << 20
_MOST_ROWS_IN_A_BATCH = 1000


class Cost(NamedTuple):
    wal_bytes: float = 0
    image_bytes: float = 0  # The part of the WAL that is images of old pages.
    bloat_bytes: float = 0  # Of the old versions, which VACUUM makes free for reuse.
    growth_bytes: float = 0  # Of the new versions, by which the files grow before any VACUUM.
    batch_rows: int = _MOST_ROWS_IN_A_BATCH
    is_rough: bool = False  # GIN indexes write much of the WAL, and only their size is known.


@dataclass
class _Values:
    inline_count: float = 0
    inline_bytes: float = 0
    external_count: float = 0
    external_bytes: float = 0

    def add(self, is_external: bool, count: float, size: float) -> None:
        if is_external:
            self.external_count += count
            self.external_bytes += size
        else:
            self.inline_count += count
            self.inline_bytes += size

    @property
    def chunks(self) -> float:
        return self.external_bytes / CHUNK_SIZE + self.external_count / 2

    @property
    def toast_bytes(self) -> float:
        return self.external_bytes + _CHUNK_HEADER * self.chunks

    @property
    def in_row_bytes(self) -> float:
        return self.inline_bytes + _POINTER * self.external_count


class ColumnWork(NamedTuple):
    change: Change
    rewrite: Rewrite
    stored: Stored


def _old_and_new(columns: Sequence[ColumnWork]) -> tuple[_Values, _Values]:
    old, new = _Values(), _Values()
    for change, rewrite, stored in columns:
        taken = {group: totals for group, totals in stored.items() if rewrite.takes(group.method)}
        old_bytes = sum(totals.stored_bytes for totals in taken.values())
        unchanged = max(old_bytes - change.old_bytes, 0)  # Those that do not compress.
        ratio = (change.new_bytes + unchanged) / max(change.old_bytes + unchanged, 1)
        for group, totals in taken.items():
            old.add(group.kind == Kind.external_datum.name, totals.units, totals.stored_bytes)
            size = totals.stored_bytes * ratio
            new.add(size > LARGE_VALUE * totals.units, totals.units, size)
    return old, new


def _mean_row_bytes(table: TableFacts) -> float:
    sizes = np.abs(np.array(table.row_shapes or [[0]]))
    in_row = np.where(sizes > max(LARGE_VALUE, table.tuple_target), _POINTER, sizes).sum(axis=1)
    width = float(np.minimum(in_row, max(LARGE_VALUE, table.tuple_target)).mean())
    return _ROW_HEADER + table.fixed_bytes + width


def _image_bytes(
    table: TableFacts, server: ServerFacts, columns: Sequence[ColumnWork], old: _Values, rows: float
) -> tuple[float, float]:
    """The first change to a page after a checkpoint logs all of it: TOAST's pages, and the rest."""
    packed, loose = _IMAGE_RATIOS[server.wal_compression]
    taken = [(g, t) for c in columns for g, t in c.stored.items() if c.rewrite.takes(g.method)]
    compressed = sum(totals.stored_bytes for group, totals in taken if group.method != "none")
    share = compressed / max(old.inline_bytes + old.external_bytes, 1)
    of_values = packed * share + loose * (1 - share)
    heap = min(table.rows * _mean_row_bytes(table), table.heap_bytes, rows * PAGE_SIZE)
    in_heap = min(old.inline_bytes, heap)
    indexes = min(table.index_bytes - table.gin_bytes, rows * table.indexes * PAGE_SIZE)
    return of_values, in_heap * of_values + (heap - in_heap + indexes) * loose


def _gin_cost(gin_bytes: float) -> tuple[float, float]:
    """The WAL, page images included, and the growth of the indexes."""
    listed = _GIN_LISTED * gin_bytes
    keys = gin_bytes - _GIN_LIST_BYTES / 2  # The size of an index includes its list.
    merged = _GIN_MERGED * keys if gin_bytes > _GIN_LIST_BYTES else 0
    return listed + merged, min(listed, _GIN_LIST_BYTES)


def estimate(
    table: TableFacts, server: ServerFacts, columns: Sequence[ColumnWork], others: Iterable[Stored]
) -> Cost:
    """`others` are the table's columns that stay, whose chunks lie in the same pages."""
    old, new = _old_and_new(columns)
    rows = min(old.inline_count + old.external_count, table.wide_rows)
    if not rows:
        return Cost()
    old_rows = rows * _mean_row_bytes(table)
    new_rows = max(old_rows - old.in_row_bytes, rows * _ROW_HEADER) + new.in_row_bytes
    part = rows / max(table.rows, 1)
    gin_wal, gin_growth = _gin_cost(part * table.gin_bytes)
    index_entries = part * (table.index_bytes - table.gin_bytes) + gin_growth
    wal = (
        new.external_bytes
        + gin_wal
        + new.chunks * (_CHUNK_INSERT + _INDEX_INSERT)
        + old.chunks * _CHUNK_DELETE
        + new_rows
        + rows * (_ROW_UPDATE + table.indexes * _INDEX_INSERT)
    )
    images = 0.0
    if server.full_page_writes and table.is_logged:
        beside = sum(
            totals.stored_bytes
            for stored in others
            for group, totals in stored.items()
            if group.kind == Kind.external_datum.name
        )
        toast_pages = old.toast_bytes + min(beside, old.external_count * PAGE_SIZE)
        ratio, other_images = _image_bytes(table, server, columns, old, rows)
        images = toast_pages * ratio + other_images
    written = new.external_bytes + new_rows
    return Cost(
        wal_bytes=wal + images if table.is_logged else 0,
        image_bytes=images,
        bloat_bytes=old.toast_bytes + old.chunks * _CHUNK_INDEX_ENTRY + old_rows + index_entries,
        growth_bytes=new.toast_bytes + new.chunks * _CHUNK_INDEX_ENTRY + new_rows + index_entries,
        batch_rows=int(np.clip(_BATCH_BYTES * rows / written, 1, _MOST_ROWS_IN_A_BATCH)),
        is_rough=table.is_logged and table.gin_bytes * part > _NOTABLE_GIN_PART * (wal - gin_wal),
    )
