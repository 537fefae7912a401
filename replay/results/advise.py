"""The result of `advise`."""

from collections.abc import Iterable, Sequence
from typing import Annotated, Literal, Self

from msgspec import Meta, Struct

from replay.results import words
from replay.results.advise_recommendation import Recommendation
from replay.results.advise_wal import WalAdvice
from replay.results.base import Count, Interval, Positive, Result, plain
from replay.results.scan import Contents

Seconds = Annotated[float, Meta(ge=0)]


def method_name(method: str) -> str:
    """As a DBA knows it."""
    return "STORAGE EXTERNAL" if method == "none" else method


def rough_migration(tables: Sequence[str]) -> str:
    return (
        f"The WAL of the rewrite is only a rough figure for {words.listed(tables)}. A GIN index "
        "there takes every key of a rewritten row again, and can write most of it."
    )


class Outcome(Struct, kw_only=True):
    """A column under one method. The seconds are the codec's alone, for each value once."""

    stored_bytes: Count
    stored_bytes_interval: Interval | None
    write_seconds: Seconds
    read_seconds: Seconds


class ColumnAdvice(Struct, kw_only=True):
    """A column, or the large values of a file. Only a server tells what may be None."""

    relation: str
    column: str | None
    schema: str | None
    table: str | None
    parents: list[list[str]]
    server_methods: list[str] | None
    values: Count
    sampled_values: Count
    raw_bytes: Count
    stored_bytes: Count
    setting: str | None  # The method that new values get.
    current: str  # The method that best explains what is stored.
    mixed: bool  # Even that method does not explain it.
    gains_nothing: bool
    depends_on_row: bool  # Small values may be compressed or not, which widens the intervals.
    by_method: dict[str, Outcome]

    @property
    def label(self) -> str:
        return f"{self.relation}.{self.column}" if self.column else self.relation


class DiskSize(Struct, kw_only=True):
    """The total is pg_table_size: it has the index of the TOAST table, but no other."""

    heap_bytes: Count
    toast_bytes: Count
    total_bytes: Count

    @classmethod
    def of(cls, heap_bytes: int, toast_bytes: int) -> Self:
        total_bytes = heap_bytes + toast_bytes
        return cls(heap_bytes=heap_bytes, toast_bytes=toast_bytes, total_bytes=total_bytes)

    @classmethod
    def sum(cls, sizes: Iterable[Self]) -> Self:
        parts = list(sizes)
        return cls.of(sum(s.heap_bytes for s in parts), sum(s.toast_bytes for s in parts))


class TableAdvice(Struct, kw_only=True):
    """A table with large values. A partitioned table includes its partitions."""

    table: str
    partitions: Count
    changes: dict[str, str]  # The recommended method, by column.
    now: DiskSize
    after: DiskSize  # With the changes, once the room of the old values is given back.
    after_is_rough: bool  # It depends by over a tenth on values that were not sampled.
    reloaded: DiskSize  # Without any change, and without bloat.
    by_method: dict[str, DiskSize]  # Reloaded with one method in all columns.
    read_bytes: Count  # Of large values, uncompressed, since the statistics were reset.
    written_bytes: Count
    migration_wal_bytes: Count
    migration_bloat_bytes: Count
    migration_growth_bytes: Count  # Of the files, if no VACUUM runs meanwhile.
    migration_is_rough: bool  # GIN indexes write much of its WAL.
    not_rewritten: dict[str, str]  # By column: why the migration leaves its old values alone.
    columns: list[ColumnAdvice]


class CodecTime(Struct, kw_only=True):
    """For each value once, in the columns that change to a codec."""

    read_seconds: Seconds
    write_seconds: Seconds


class Total(Struct, kw_only=True):
    now: DiskSize
    after: DiskSize
    migration_wal_bytes: Count
    migration_bloat_bytes: Count
    migration_growth_bytes: Count
    codec_now: CodecTime
    codec_after: CodecTime


class Projected(Struct, kw_only=True):
    codec: str
    share: float  # Of the profile: what this codec would change.
    time_ratio: float
    speedup: Positive
    speedup_interval: Interval


class Projection(Struct, kw_only=True):
    label: Literal["projection"] = "projection"
    denominator: str
    doubt: str | None
    unmatched_share: float  # In codecs, on data that the input lacks or that no setting governs.
    rows: list[Projected]
    left_out: list[str] = []  # What no gain is claimed for, and why.


class AdviseResult(Result, kw_only=True):
    kind = "advise"

    digest: str
    database: str | None = None
    date: str | None = None  # When the server was read, or else when the advice was made.
    input: Contents
    wal: WalAdvice | None
    tables: list[TableAdvice] = []  # The busiest first.
    total: Total | None = None
    statistics_since: str | None = None
    columns: list[ColumnAdvice]
    projection: Projection | None
    recommendations: list[Recommendation]
    script: str | None = None  # The file that the migration was written to.
    notes: list[str]

    def main_table(self) -> Sequence[object]:
        settings = self.wal.settings if self.wal else []
        return [{"subject": "WAL"} | plain(setting) for setting in settings] + [
            {"subject": column.label, "setting": method} | plain(outcome)
            for column in self.columns
            for method, outcome in column.by_method.items()
        ]
