"""Filters on units."""

import re
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from replay.errors import ReplayError, check_choices
from replay.model.units import DATUM_KINDS, Kind, Method, Origin, Units

END_OF_LSNS = 2**64 - 1


def parse_lsn(text: str) -> int:
    found = re.fullmatch(r"([0-9a-f]{1,8})/([0-9a-f]{1,8})", text.strip(), re.IGNORECASE)
    if not found:
        raise ReplayError(f"{text} is not an LSN such as 0/1A2B3C40")
    return int(found[1], 16) << 32 | int(found[2], 16)


def _named(name: str | None, wanted: Collection[str]) -> bool:
    """Whether `name` is one of `wanted`, with or without its schema or folders."""
    if not wanted:
        return True
    if name is None:
        return False
    bare = name.replace('"', "")
    return any(
        choice in (name, bare) or bare.endswith((f".{choice}", f"/{choice}")) for choice in wanted
    )


@dataclass(frozen=True)
class Selection:
    """Keeps the units that pass every given test. The LSN range includes only its start."""

    kinds: Collection[str] = ()
    methods: Collection[str] = ()
    relations: Collection[str] = ()
    columns: Collection[str] = ()
    start_lsn: str | None = None
    end_lsn: str | None = None

    def __post_init__(self) -> None:
        for field in ("kinds", "methods", "relations", "columns"):
            given = getattr(self, field)
            object.__setattr__(self, field, (given,) if isinstance(given, str) else tuple(given))
        check_choices(self.kinds, Kind.__members__)
        check_choices(self.methods, Method.__members__)
        if self.lsns[0] > self.lsns[1]:
            raise ReplayError(f"the LSN range ends at {self.end_lsn}, before its start")

    @property
    def lsns(self) -> tuple[int, int]:
        return (
            parse_lsn(self.start_lsn) if self.start_lsn else 0,
            parse_lsn(self.end_lsn) if self.end_lsn else END_OF_LSNS,
        )

    @property
    def has_lsn_range(self) -> bool:
        return bool(self.start_lsn or self.end_lsn)

    @property
    def names_units(self) -> bool:
        return bool(self.kinds or self.methods or self.relations or self.columns)

    @property
    def allows_datums(self) -> bool:
        return not self.kinds or any(kind.name in self.kinds for kind in DATUM_KINDS)

    def keeps_relation(self, relation: str) -> bool:
        return _named(relation, self.relations)

    def keeps_origin(self, origin: Origin) -> bool:
        return self.keeps_relation(origin.relation) and (
            not self.columns or origin.column in self.columns
        )

    def keeps(self, kind: str, method: str, origin: Origin) -> bool:
        return (
            kind in (self.kinds or [kind])
            and method in (self.methods or [method])
            and self.keeps_origin(origin)
        )

    def apply(self, units: Units) -> Units:
        if self == EVERYTHING:
            return units
        rows = units.rows
        kept = np.array([*map(self.keeps_origin, units.origins)], bool)[rows["origin"]]
        if self.kinds:
            kept &= np.isin(rows["kind"], [Kind[name] for name in self.kinds])
        if self.methods:
            kept &= np.isin(rows["method"], [Method[name] for name in self.methods])
        if self.has_lsn_range:
            start, end = self.lsns
            kept &= (rows["lsn"] >= max(start, 1)) & (rows["lsn"] < end)
        return units.select(kept)


EVERYTHING = Selection()
