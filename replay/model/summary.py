"""Totals of a whole input, which hold even where only a sample of its units is kept."""

import hashlib
import json
import operator
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import msgspec
import numpy as np

from replay.model.names import Owner, RelationNames
from replay.model.server_facts import ColumnFacts, ServerFacts, TableFacts
from replay.model.units import Kind, Method, Origin, Units
from replay.model.wal_facts import Accounts, WalFacts, add_accounts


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
        return Totals(*map(operator.add, self, other))


_StoredGroup = tuple[str, str, str, str | None, float, float, float, float, float]


@dataclass
class Summary:
    wal: WalFacts | None = None
    groups: dict[Group, Totals] = field(default_factory=dict)
    columns: list[ColumnFacts] = field(default_factory=list)
    tables: list[TableFacts] = field(default_factory=list)
    server: ServerFacts | None = None
    owners: dict[str, Owner] = field(default_factory=dict)  # Of the relations that have a name.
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
        self.estimated |= bool((units.rows["weight"] != 1).any())
        sums = units.sums()
        used = sums[..., 0] > 0
        keys = np.argwhere(used).tolist()
        for (origin, kind, method), totals in zip(keys, sums[used].tolist(), strict=True):
            group = Group(Kind(kind).name, Method(method).name, *units.origins[origin])
            self.add_totals(group, Totals(*totals))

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
        self.owners |= other.owners
        self.columns_filtered |= other.columns_filtered
        self.searched_datums &= other.searched_datums
        self.incomplete_datums += other.incomplete_datums
        self.estimated |= other.estimated
        self.images_filtered |= other.images_filtered
        self.datums_filtered |= other.datums_filtered
        self.fingerprint += other.fingerprint
        self.notes += [note for note in other.notes if note not in self.notes]

    def renamed(self, names: RelationNames) -> "Summary":
        """With the relations' names in place of their file numbers."""
        named = replace(self, groups={})
        for group, totals in self.groups.items():
            named.add_totals(group._replace(relation=names.name_of(group.relation)), totals)
        if self.wal and self.wal.by_relation:
            accounts: Accounts = {}
            for relation, account in self.wal.by_relation.items():
                add_accounts(accounts, [(names.name_of(relation), account)])
            named.wal = replace(self.wal, by_relation=accounts)
        return named

    def keep_owners(self, owners: Mapping[str, Owner]) -> None:
        """Keep those of the relations that occur here, and no others."""
        relations = {each.relation for each in self.groups} | {c.relation for c in self.columns}
        if self.wal and self.wal.by_relation:
            relations.update(self.wal.by_relation)
        known = {**self.owners, **owners}
        self.owners = {name: owner for name, owner in known.items() if name in relations}

    @property
    def digest(self) -> str:
        """The same for the same content, however its files are named, packed or read."""
        total = Totals()
        for group, totals in self.groups.items():
            # The fingerprint covers the datums in WAL, whether they were looked for or not.
            if not self.wal or group.column or group.kind == Kind.page_image.name:
                total = total.plus(totals)
        content = (self.fingerprint % 2**64, [round(amount) for amount in total[:3]])
        return hashlib.sha256(repr(content).encode()).hexdigest()[:16]

    def to_stored(self) -> bytes:
        """As JSON, where a group is a row of its key and its totals."""
        rows = [[*group, *totals] for group, totals in self.groups.items()]
        fields = msgspec.to_builtins(replace(self, groups={}), enc_hook=lambda value: value.item())
        return msgspec.json.encode(fields | {"groups": rows})

    @classmethod
    def from_stored(cls, stored: bytes) -> Self:
        """Raises a ValueError if it is no summary. A field that it lacks takes its default."""
        fields = json.loads(stored)  # msgspec would round a fingerprint of over 64 bits.
        rows = msgspec.convert(fields.pop("groups"), list[_StoredGroup])
        groups = {Group(*row[:4]): Totals(*row[4:]) for row in rows}
        return replace(msgspec.convert(fields, cls), groups=groups)
