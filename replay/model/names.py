"""The names of a database's relations, and the table to which each belongs."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from replay.model.units import Origin, Units


class Owner(NamedTuple):
    table: str  # What it rolls up to: its table, or the partitioned table at the top.
    parents: list[str]  # Every table that takes it in, parents by inheritance too.
    file: str  # As WAL names it: tablespace/database/file number.


@dataclass(frozen=True)
class RelationNames:
    system_id: int | None  # Of the cluster; None where this role may not ask.
    owners: dict[str, Owner]  # By the relation's own name.

    @cached_property
    def _by_file(self) -> dict[str, str]:
        """A heap file goes by its number, with or without that of its database."""
        names = {}
        for name, owner in self.owners.items():
            _, database, number = owner.file.split("/")
            names[owner.file] = names[f"{database}/{number}"] = names[number] = name
        return names

    def name_of(self, relation: str) -> str:
        """`relation` itself if it is no file of this database."""
        return self._by_file.get(relation, relation)

    def rename(self, units: Units) -> Units:
        origins = [Origin(self.name_of(relation), column) for relation, column in units.origins]
        return replace(units, origins=origins)
