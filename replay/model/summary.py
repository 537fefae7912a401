"""Totals of a whole input, which hold even where only a sample of its units is kept."""

import hashlib
from dataclasses import asdict, dataclass, field, replace
from typing import NamedTuple, Self

import msgspec
import numpy as np

from replay.errors import InputError
from replay.model.server_facts import ColumnFacts, ServerFacts, TableFacts
from replay.model.units import Kind, Mark, Method, Origin, Units, format_lsn
from replay.system.files import Json


class Group(NamedTuple):
    kind: str
    method: str
    relation: str
    column: str | None

    @property
    def origin(self) -> Origin:
        return Origin(self.relation, self.column)


class Totals(NamedTuple):
    units: float = 0
    stored_bytes: float = 0
    raw_bytes: float = 0
    inferred: float = 0
    rebuilt: float = 0

    def plus(self, other: "Totals") -> "Totals":
        return Totals(*(a + b for a, b in zip(self, other, strict=True)))


class CommitSpan(NamedTuple):
    """From the first commit to the last, in WAL without a gap. Times are in microseconds."""

    first_lsn: int
    last_lsn: int
    first_time: int
    last_time: int


@dataclass
class WalFacts:
    major: int
    system_id: int
    segment_size: int
    records: int | None = 0  # None once an LSN range was cut out of a saved trace.
    record_bytes: int = 0
    first_lsn: int = 0
    last_lsn: int = 0
    span_bytes: int = 0  # Page headers and padding included; gaps and switch filler not.
    commits: list[CommitSpan] = field(default_factory=list)
    timelines: list[int] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)
    end: str = ""

    def __post_init__(self) -> None:
        self.commits = [CommitSpan(*span) for span in self.commits]

    def joined(self, other: "WalFacts") -> "WalFacts":
        early, late = sorted((self, other), key=lambda facts: facts.first_lsn)
        if (early.system_id, early.major) != (late.system_id, late.major):
            raise InputError("the inputs hold WAL of different clusters; give one at a time")
        if late.first_lsn <= early.last_lsn:
            raise InputError(
                f"two inputs hold the WAL at {format_lsn(late.first_lsn)}, which would count twice"
            )
        both = WalFacts(**asdict(late))
        known = early.records is not None and late.records is not None
        both.records = (early.records or 0) + (late.records or 0) if known else None
        both.record_bytes += early.record_bytes
        both.span_bytes = early.span_bytes + late.span_bytes if known else 0
        both.first_lsn = early.first_lsn or late.first_lsn
        both.timelines = sorted({*early.timelines, *late.timelines})
        both.gaps = [*early.gaps, f"between inputs, after {format_lsn(early.last_lsn)}", *late.gaps]
        both.commits = [*early.commits, *late.commits]
        return both


@dataclass
class Summary:
    wal: WalFacts | None = None
    groups: dict[Group, Totals] = field(default_factory=dict)
    columns: list[ColumnFacts] = field(default_factory=list)
    tables: list[TableFacts] = field(default_factory=list)
    server: ServerFacts | None = None
    searched_datums: bool = True
    incomplete_datums: int = 0
    estimated: bool = False  # Some totals were scaled up from a sample.
    images_filtered: bool = False  # A filter left out some page images.
    datums_filtered: bool = False  # The same for datums, other than whole named columns.
    columns_filtered: bool = False  # Only some of a database's columns were taken.
    fingerprint: int = 0
    notes: list[str] = field(default_factory=list)

    def add_totals(self, group: Group, totals: Totals) -> None:
        self.groups[group] = self.groups.get(group, Totals()).plus(totals)

    def add(self, units: Units) -> None:
        rows = units.rows
        codes = rows["origin"].astype(np.intp) << 4 | rows["kind"] << 2 | rows["method"]
        weights = rows["weight"]
        self.estimated |= bool((weights != 1).any())
        marked = (rows["marks"] & mark != 0 for mark in (Mark.inferred, Mark.rebuilt))
        amounts = (1, units.stored_sizes, rows["raw_size"], *marked)
        sums = np.array([np.bincount(codes, weights * amount) for amount in amounts])
        for code in np.flatnonzero(sums[0]).tolist():
            kind, method = Kind(code >> 2 & 3).name, Method(code & 3).name
            group = Group(kind, method, *units.origins[code >> 4])
            self.add_totals(group, Totals(*sums[:, code].tolist()))

    def total(self, kinds: tuple[Kind, ...] = tuple(Kind), method: str | None = None) -> Totals:
        total = Totals()
        for group, totals in self.groups.items():
            if Kind[group.kind] in kinds and method in (None, group.method):
                total = total.plus(totals)
        return total

    def by_origin(self, kinds: tuple[Kind, ...]) -> dict[Origin, Totals]:
        """Largest raw size first."""
        origins: dict[Origin, Totals] = {}
        for group, totals in self.groups.items():
            if Kind[group.kind] in kinds:
                origins[group.origin] = origins.get(group.origin, Totals()).plus(totals)
        return dict(sorted(origins.items(), key=lambda item: (-item[1].raw_bytes, item[0][0])))

    def merge(self, other: "Summary") -> None:
        if other.wal:
            self.wal = self.wal.joined(other.wal) if self.wal else other.wal
        for group, totals in other.groups.items():
            self.add_totals(group, totals)
        columns = {column.origin: column for column in self.columns}
        for column in other.columns:
            if same := columns.get(column.origin):
                column = replace(column, small_bytes=column.small_bytes + same.small_bytes)
            columns[column.origin] = column
        self.columns = list(columns.values())
        tables = {table.relation: table for table in (*self.tables, *other.tables)}
        self.tables = list(tables.values())
        self.server = other.server or self.server
        self.columns_filtered |= other.columns_filtered
        self.searched_datums &= other.searched_datums
        self.incomplete_datums += other.incomplete_datums
        self.estimated |= other.estimated
        self.images_filtered |= other.images_filtered
        self.datums_filtered |= other.datums_filtered
        self.fingerprint += other.fingerprint
        self.notes += [note for note in other.notes if note not in self.notes]

    @property
    def digest(self) -> str:
        """The same for the same content, however its files are named or packed."""
        content = (self.fingerprint % 2**64, [round(amount) for amount in self.total()[:3]])
        return hashlib.sha256(repr(content).encode()).hexdigest()[:16]

    def to_stored(self) -> Json:
        groups = [[*group, *totals] for group, totals in self.groups.items()]
        return asdict(replace(self, groups={})) | {"groups": groups}

    @classmethod
    def from_stored(cls, stored: Json) -> Self:
        groups = {Group(*row[:4]): Totals(*map(float, row[4:])) for row in stored["groups"]}
        wal = WalFacts(**stored["wal"]) if stored["wal"] else None
        columns = [ColumnFacts(**column) for column in stored["columns"]]
        tables = msgspec.convert(stored.get("tables", []), list[TableFacts])
        server = msgspec.convert(stored.get("server"), ServerFacts | None)
        return replace(
            cls(**stored), groups=groups, wal=wal, columns=columns, tables=tables, server=server
        )
