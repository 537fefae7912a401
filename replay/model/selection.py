"""Filters on units."""

import enum
import numbers
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, SupportsIndex

import numpy as np

from replay.errors import ReplayError, check_choices
from replay.model.names import Owner
from replay.model.text import valid_text
from replay.model.units import DATUM_KINDS, Kind, Method, Origin, Units, format_lsn

END_OF_LSNS = 2**64 - 1
ALL_LSNS = (0, END_OF_LSNS)
NO_COLUMN = ""  # In `columns`, the units that have none.

_LARGEST_EXACT_FLOAT = 2**53


def parse_lsn(text: str) -> int:
    found = re.fullmatch(r"([0-9a-f]{1,8})/([0-9a-f]{1,8})", text.strip(), re.IGNORECASE)
    if not found:
        raise ReplayError(f"{text} is not an LSN such as 0/1A2B3C40")
    return int(found[1], 16) << 32 | int(found[2], 16)


def _plain(value: Any) -> object:
    """A cell of a NumPy, pandas or Arrow column as Python has it, and None for a missing one."""
    library = type(value).__module__.partition(".")[0]
    if library == "pyarrow":
        value = value.as_py()
    elif library == "numpy":
        value = value.item()
    elif library == "pandas":  # Its only scalars in a trace's columns are NA.
        return None
    return None if isinstance(value, float) and np.isnan(value) else value


def _as_name(cell: object) -> str:
    value = _plain(cell)
    if value is None:
        return NO_COLUMN
    return value.name if isinstance(value, enum.Enum) else valid_text(str(value))


def _as_names(given: object) -> tuple[str, ...]:
    if given is None:
        return ()
    cells = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    return tuple(dict.fromkeys(map(_as_name, cells)))


def _as_lsn(given: object) -> str | None:
    if isinstance(given, Iterable) and not isinstance(given, str):
        raise ReplayError("an LSN range takes one value for each end, not a collection")
    value = _plain(given)
    if value is None or isinstance(value, str):
        return value or None
    # pandas.read_feather gives floats for a column of LSNs that has nulls.
    if isinstance(value, float) and value.is_integer() and value < _LARGEST_EXACT_FLOAT:
        value = int(value)
    if isinstance(value, numbers.Integral) and 0 <= int(value) <= END_OF_LSNS:
        return format_lsn(int(value))
    raise ReplayError(f"{value} is not an LSN such as 0/1A2B3C40, or the whole number of one")


def spellings(relation: str) -> set[str]:
    """The ways to name a relation: with or without quotes, and its schema or folders."""
    bare = relation.replace('"', "")
    endings = {bare[found.end() :] for found in re.finditer(r"[./]", bare)}
    return {relation, bare, *endings}


def spellings_with_parents(relation: str, owner: Owner | None) -> set[str]:
    """Every name that selects a relation."""
    names = [relation, owner.file, *owner.parents] if owner else [relation]
    return set().union(*map(spellings, names))


@dataclass(frozen=True)
class Selection:
    """Keeps the units that pass every given test.

    Each field also takes values from the columns of `Trace.to_pandas()`. The LSN range includes
    only its start, and applies only to units that come from WAL.
    """

    kinds: Collection[str] = ()
    methods: Collection[str] = ()
    relations: Collection[str] = ()
    columns: Collection[str] = ()
    start_lsn: str | SupportsIndex | None = None
    end_lsn: str | SupportsIndex | None = None

    def __post_init__(self) -> None:
        for field in ("kinds", "methods", "relations", "columns"):
            object.__setattr__(self, field, _as_names(getattr(self, field)))
        for field in ("start_lsn", "end_lsn"):
            object.__setattr__(self, field, _as_lsn(getattr(self, field)))
        check_choices(self.kinds, Kind.__members__)
        check_choices(self.methods, Method.__members__)
        if self.lsns[0] > self.lsns[1]:
            raise ReplayError(f"the LSN range ends at {self.end_lsn}, before its start")

    @property
    def lsns(self) -> tuple[int, int]:
        return (
            parse_lsn(str(self.start_lsn)) if self.start_lsn else 0,
            parse_lsn(str(self.end_lsn)) if self.end_lsn else END_OF_LSNS,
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

    @cached_property
    def _relation_set(self) -> frozenset[str]:
        return frozenset(self.relations)

    def with_members(self, owners: Mapping[str, Owner]) -> Self:
        """The selection with the partitions, indexes and TOAST tables of its tables named too."""
        if not self.relations:
            return self
        selecting = {name: spellings_with_parents(name, owner) for name, owner in owners.items()}
        known = set().union(*selecting.values())
        # As in SQL, a name in capitals stands for the lower-case one, unless it exists as it is.
        wanted = {name if name in known else name.lower() for name in self.relations}
        members = [name for name, names in selecting.items() if not wanted.isdisjoint(names)]
        return replace(self, relations=[*self.relations, *members])

    def keeps_relation(self, relation: str) -> bool:
        return not self.relations or not self._relation_set.isdisjoint(spellings(relation))

    def keeps_origin(self, origin: Origin) -> bool:
        return self.keeps_relation(origin.relation) and (
            not self.columns or (origin.column or NO_COLUMN) in self.columns
        )

    def keeps(self, kind: str, method: str, origin: Origin) -> bool:
        return (
            kind in (self.kinds or [kind])
            and method in (self.methods or [method])
            and self.keeps_origin(origin)
        )

    def apply(self, units: Units) -> Units:
        if self.has_lsn_range:
            units = in_lsn_range(units, self.lsns)
        if not self.names_units:
            return units
        rows = units.rows
        kept = np.array([*map(self.keeps_origin, units.origins)], bool)[rows["origin"]]
        if self.kinds:
            kept &= np.isin(rows["kind"], [Kind[name] for name in self.kinds])
        if self.methods:
            kept &= np.isin(rows["method"], [Method[name] for name in self.methods])
        return units.select(kept)


def in_lsn_range(units: Units, lsns: tuple[int, int]) -> Units:
    """The units that are not from WAL have no LSN, and stay."""
    if lsns == ALL_LSNS:
        return units
    lsn = units.rows["lsn"]
    return units.select((lsn == 0) | ((lsn >= lsns[0]) & (lsn < lsns[1])))


EVERYTHING = Selection()
