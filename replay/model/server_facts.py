"""What a live server says of itself, its tables and its columns, beyond their large values.

Any role with SELECT can read all of it. Traces keep it, and fields with a default are absent from
the traces of release 0.1.0.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

from replay.model.units import Origin


class ColumnSetting(NamedTuple):
    """How a column of variable length stores new values."""

    name: str
    storage: str  # As in pg_attribute: p (PLAIN), m (MAIN), x (EXTENDED) or e (EXTERNAL).
    own_method: str | None  # From SET COMPRESSION. None follows default_toast_compression.


@dataclass(frozen=True)
class ColumnFacts:
    """A column that holds large values, here or in another partition of the same table."""

    relation: str
    column: str
    schema: str
    table: str
    parents: list[list[str]]  # Schema and name of each partitioned table above it, if all is here.
    method: str  # For new values: none, pglz or lz4.
    methods: list[str]  # That the server has.
    small_bytes: int  # Stored bytes of the values that are too small to be units.
    from_blocks: bool  # The table was too large to count whole, so blocks of it were sampled.
    storage: str = ""  # As in ColumnSetting; empty if unknown.
    has_own_method: bool = False
    is_array: bool = False  # A domain over an array is not one.
    sliced: bool = False  # Text or bytea, of which substr() can fetch a prefix.
    stored_in_index: str | None = None  # An index that holds the values as they are stored.
    computed_in_index: str | None = None  # A B-tree on a variable-length expression of them.
    # The reason, as a clause, why an UPDATE of this column is not known to be free of effects.
    update_hazard: str | None = None
    # What values unlike any in the sample could add to the column's totals, at 95% confidence.
    unseen_raw_bytes: int = 0
    unseen_stored_bytes: int = 0

    @property
    def origin(self) -> Origin:
        return Origin(self.relation, self.column)


@dataclass(frozen=True)
class TableFacts:
    """A table, partition or materialized view that has a column with `ColumnFacts`."""

    relation: str
    schema: str
    table: str
    is_materialized_view: bool = False
    root: tuple[str, str] | None = None  # Schema and name of the topmost partitioned table.
    root_relation: str | None = None  # The same, spelled like `relation`.
    owner: str = ""
    is_logged: bool = True
    rows: int = 0
    heap_bytes: int = 0
    toast_bytes: int = 0  # With the TOAST table's index.
    index_bytes: int = 0
    gin_bytes: int = 0  # The part of that in GIN indexes.
    indexes: int = 0
    fillfactor: int = 100
    tuple_target: int = 0  # The option toast_tuple_target; 0 if it is not set.
    # The server's counts since `ServerFacts.stats_since`, from before the capture read anything.
    rows_read: int = 0
    rows_written: int = 0
    chunks_read: int = 0
    chunks_written: int = 0
    # A wide row has a large value, or over 2,000 bytes of variable length. No setting changes the
    # other rows, so only their total is kept.
    wide_rows: int = 0
    narrow_bytes: int = 0  # The stored bytes of variable length in all other rows.
    fixed_bytes: int = 0  # Of the columns of fixed length in one row, with their padding.
    shape_columns: list[ColumnSetting] = field(default_factory=list)
    has_unread_columns: bool = False  # This role may not read some of `shape_columns`.
    # A uniform sample of the wide rows. Each has pg_column_size of each of `shape_columns`:
    # negative if the value is compressed, and 0 if it is null or may not be read.
    row_shapes: list[list[int]] = field(default_factory=list)


@dataclass(frozen=True)
class PartitionedTable:
    """It holds no rows, but new partitions take over its settings."""

    schema: str
    table: str
    columns: list[ColumnSetting]
    owner: str = ""


@dataclass(frozen=True)
class ServerFacts:
    database: str
    version: int  # As server_version_num.
    captured_at: str  # In ISO 8601, like the next.
    stats_since: str | None  # None if the statistics were never reset.
    encoding: str
    role: str
    is_superuser: bool
    methods: list[str]  # That the server has.
    default_method: str
    wal_compression: str  # off, pglz, lz4 or zstd
    full_page_writes: bool
    partitioned_tables: list[PartitionedTable] = field(default_factory=list)
    # The users' tables, and columns with large values, that were asked for and could not be read.
    unread: list[str] = field(default_factory=list)
