"""What an input holds."""

from collections.abc import Sequence
from typing import ClassVar

from msgspec import Struct

from replay.results.base import Count, Result


class Amounts(Struct, kw_only=True):
    count: Count
    stored_bytes: Count
    raw_bytes: Count


class ImageAmounts(Struct, kw_only=True):
    images: Count
    stored_bytes: Count
    raw_bytes: Count


class OriginAmounts(Amounts, kw_only=True):
    relation: str
    column: str | None


class GroupAmounts(Struct, kw_only=True):
    kind: str
    method: str
    relation: str
    column: str | None
    count: Count
    stored_bytes: Count
    raw_bytes: Count


class WalBytes(Struct, kw_only=True):
    """Bytes of records as pg_waldump counts them."""

    records: Count
    bytes: Count  # Page images included.
    image_bytes: Count


class RelationBytes(WalBytes, kw_only=True):
    relation: str | None  # None for the records that have no block, such as commits.
    table: str | None  # Its owner; None where no server has named it.


class TableBytes(WalBytes, kw_only=True):
    table: str


class RmgrBytes(WalBytes, kw_only=True):
    rmgr: str


class WalContents(Struct, kw_only=True):
    major: int
    segment_size: int | None
    timelines: list[int]
    records: Count | None
    record_bytes: Count | None
    first_lsn: str | None
    last_lsn: str | None
    images: Count
    stored_image_bytes: Count
    raw_image_bytes: Count
    by_method: dict[str, ImageAmounts]
    filtered: bool
    gaps: list[str]
    end: str
    # Largest first. None for a trace of format 1, and for an LSN range of any trace.
    by_relation: list[RelationBytes] | None = None
    by_table: list[TableBytes] | None = None
    by_rmgr: list[RmgrBytes] | None = None
    checkpoints: Count | None = None


class DatumContents(Struct, kw_only=True):
    searched: bool
    count: Count | None
    by_method: dict[str, Amounts]
    inferred: Count
    rebuilt: Count
    filtered: bool
    incomplete: Count


class Contents(Struct, kw_only=True):
    """Also the `input` of the results of other commands."""

    digest: str
    wal: WalContents | None
    datums: DatumContents
    slices: Amounts
    estimated: bool
    top_relations: list[OriginAmounts]
    notes: list[str]


class ScanResult(Contents, Result, kw_only=True, dict=True):
    kind: ClassVar[str] = "scan"
    in_memory: ClassVar[tuple[str, ...]] = ("groups",)

    groups: Sequence[GroupAmounts] = ()

    def main_table(self) -> Sequence[GroupAmounts]:
        return self.groups
