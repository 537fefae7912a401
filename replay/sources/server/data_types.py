"""The types of the columns, and which of them can be fetched by built-in functions alone."""

from collections.abc import Iterable
from typing import NamedTuple

from replay.postgres.connection import Connection, sql_file
from replay.sources.server import on_disk, user_code

_SLICED = ("textsend", "varcharsend", "bpcharsend", "byteasend")


class DataType(NamedTuple):
    name: str
    length: int
    alignment: str
    compressible: bool
    sender: str | None  # Its send function, if that is built in. A domain has that of its base.
    base: int  # Of a domain.
    element: int  # Of an array.

    @property
    def sliced(self) -> bool:
        """Whether the server can tell a value's raw size, or give a prefix, without reading all."""
        return self.sender in _SLICED


class DataTypes:
    def __init__(self, connection: Connection, used: Iterable[int]) -> None:
        rows = connection.execute(sql_file(__package__, "types.sql"), [list(used)])
        self._types = {oid: DataType(*fields) for oid, *fields in rows.fetchall()}
        self._has_user_senders = user_code.has_send_functions(connection)

    def __getitem__(self, oid: int) -> DataType:
        return self._types[oid]

    def element(self, oid: int) -> on_disk.ElementType:
        if oid not in self._types:
            raise on_disk.UnknownFormError
        found = self._types[oid]
        return on_disk.ElementType(found.length, found.alignment, found.sender)

    def safe_sender(self, oid: int) -> str | None:
        """The send function of a type that can be rebuilt, if it calls no other type's code."""
        found = self[oid]
        if found.base:
            return self.safe_sender(found.base)
        if found.sender == "anyarray_send":  # Planner statistics, whose elements have any type.
            return None if self._has_user_senders else found.sender
        if found.sender == "array_send":
            element = self._types.get(found.element)
            return found.sender if element and element.sender in on_disk.ELEMENT_SENDERS else None
        return found.sender if found.sender in on_disk.VALUE_SENDERS else None
