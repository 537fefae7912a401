"""Which tables and columns there are, and what this role may do."""

import contextlib
import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from psycopg.abc import Buffer
from psycopg.adapt import Loader
from psycopg.rows import class_row, kwargs_row

from replay.errors import ReplayError
from replay.model.selection import Selection
from replay.model.server_facts import ServerFacts
from replay.model.units import PAGE_SIZE
from replay.postgres.connection import Connection, loaded_json, sql_file
from replay.postgres.spelling import identifier


@contextlib.contextmanager
def snapshot(connection: Connection) -> Iterator[None]:
    """A short transaction that is easy on the server, and finds only built-in functions.

    A row policy gives an error in place of running, and the planner evaluates no constraint.
    """
    with connection.transaction():
        connection.execute(
            "set local search_path = pg_catalog; set local lock_timeout = '10s';"
            "set local row_security = off; set local constraint_exclusion = off;"
            "set local standard_conforming_strings = on;"
            "set local max_parallel_workers_per_gather = 0; set local synchronize_seqscans = off;"
            "select set_config(name, 'off', true) from pg_settings where name = 'jit'"
        )
        yield


@dataclass(frozen=True)
class Access:
    page_call: str | None  # SQL for the page `block` of `relation`, if this role may read pages.
    signed_char: bool  # Which of pglz's two hash functions the server probably has.
    block_size: int


class Attribute(NamedTuple):
    number: int
    name: str
    length: int
    alignment: str
    storage: str
    compression: str
    type_oid: int
    is_stored: bool  # Neither dropped nor virtual.
    readable: bool
    default_size: int  # With padding, of a default that rows from before the column do not store.

    @property
    def own_method(self) -> str | None:
        return {"p": "pglz", "l": "lz4"}.get(self.compression)


@dataclass(frozen=True, eq=False)
class Table:
    oid: int
    relation: str
    schema: str
    name: str
    kind: str  # As in pg_class: r, m (materialized view) or p (partitioned).
    is_catalog: bool
    is_logged: bool
    is_heap: bool
    owner: str
    hides_rows: bool
    toast_oid: int
    toast: str | None  # The TOAST table's name, if this role may read it.
    options: list[str]
    parent: int | None  # The partitioned table that it is a partition of.
    attributes: tuple[Attribute, ...]
    rows_read: int  # Without those that were fetched through an index.
    rows_written: int
    chunks_read: int
    chunks_written: int

    @property
    def sql(self) -> str:
        return identifier(self.schema, self.name)

    @functools.cached_property
    def varlenas(self) -> list[Attribute]:
        """The columns of variable length."""
        return [a for a in self.attributes if a.length == -1 and a.is_stored]

    def option(self, name: str, default: int) -> int:
        """The server keeps an option as it was typed, which may be 0x1000 or 4e3."""
        for key, _, typed in (option.partition("=") for option in self.options):
            if key == name:
                return round(float.fromhex(typed) if "x" in typed.lower() else float(typed))
        return default


def describe_server(connection: Connection) -> ServerFacts:
    cursor = connection.cursor(row_factory=class_row(ServerFacts))
    (server,) = cursor.execute(sql_file(__package__, "server.sql"))
    return server


def describe_access(connection: Connection) -> Access:
    cursor = connection.cursor(row_factory=class_row(Access))
    (access,) = cursor.execute(sql_file(__package__, "access.sql"))
    if access.block_size != PAGE_SIZE:
        raise ReplayError(f"this server has pages of {access.block_size} bytes; only 8192 is read")
    return access


def named_tables(connection: Connection, selection: Selection) -> set[int]:
    """Each by its name as it is, or as SQL would spell it. Partitions and children come along."""
    chosen: set[int] = set()
    for name in selection.relations:
        rows = connection.execute(sql_file(__package__, "named_tables.sql"), {"name": name})
        family = [oid for (oid,) in rows]
        if not family:
            raise ReplayError(f"this database has no table {name}")
        chosen.update(family)
    return chosen


class _Unparsed(Loader):
    def load(self, data: Buffer) -> bytes:
        return bytes(data)


def list_tables(connection: Connection, chosen: set[int]) -> list[Table]:
    """The chosen tables, or all if none is chosen, and every partitioned table."""

    @functools.cache
    def parsed(attributes: bytes) -> tuple[Attribute, ...]:
        return tuple(Attribute(*fields) for fields in loaded_json(attributes))

    def table(attributes: bytes, **fields: Any) -> Table:
        return Table(attributes=parsed(attributes), **fields)

    cursor = connection.cursor(row_factory=kwargs_row(table))
    cursor.adapters.register_loader("json", _Unparsed)
    parameters = {"all": not chosen, "chosen": list(chosen)}
    return cursor.execute(sql_file(__package__, "tables.sql"), parameters).fetchall()
