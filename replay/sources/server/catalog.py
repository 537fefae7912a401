"""Which tables and columns there are, and what this role may do."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import psycopg
from psycopg import sql
from psycopg.rows import class_row

from replay.errors import ReplayError
from replay.model.selection import Selection
from replay.postgres.connection import Connection, sql_file


@contextlib.contextmanager
def snapshot(connection: Connection) -> Iterator[None]:
    """A short transaction that is easy on the server, and finds only built-in functions."""
    with connection.transaction():
        connection.execute(
            "set local search_path = pg_catalog; set local lock_timeout = '10s';"
            "set local max_parallel_workers_per_gather = 0; set local synchronize_seqscans = off;"
            "select set_config(name, 'off', true) from pg_settings where name = 'jit'"
        )
        yield


@dataclass(frozen=True)
class Server:
    version: int
    signed_char: bool
    encoding: str
    methods: list[str]
    default_method: str
    reads_files: bool
    pageinspect_schema: str | None
    pages_in_a_file: int
    block_size: int


@dataclass(frozen=True)
class Attribute:
    number: int
    name: str
    length: int
    alignment: str
    storage: str
    compression: str | None
    send_function: str | None
    holds_units: bool
    readable: bool
    default_size: int  # Of a default that rows from before the column do not store.


@dataclass(frozen=True)
class Table:
    attributes: tuple[Attribute, ...]
    relation: str
    schema: str
    name: str
    oid: int
    toast: str | None
    hides_rows: bool
    tuple_target: int  # A narrower row is left alone.
    parents: list[list[str]]  # Those partitioned tables above it that are read whole.


def describe_server(connection: Connection) -> Server:
    with snapshot(connection):
        cursor = connection.cursor(row_factory=class_row(Server))
        (server,) = cursor.execute(sql_file(__package__, "server.sql"))
    if server.block_size != 8192:
        raise ReplayError(f"this server has pages of {server.block_size} bytes; only 8192 is read")
    return server


def _family(connection: Connection, name: str) -> dict[int, str]:
    """By its name as it is, or as SQL would spell it. Partitions and children come along."""
    rows = connection.execute(sql_file(__package__, "named_tables.sql"), {"name": name})
    return dict(rows.fetchall())


def _named_tables(connection: Connection, name: str) -> list[int]:
    if not (family := _family(connection, name)):
        raise ReplayError(f"this database has no table {name}")
    return list(family)


def with_families(connection: Connection, selection: Selection) -> Selection:
    """The selection with its tables' partitions and children named too."""
    with snapshot(connection):
        kin = [each for name in selection.relations for each in _family(connection, name).values()]
    return replace(selection, relations=[*selection.relations, *kin])


def _attribute(connection: Connection, fields: list[Any]) -> Attribute:
    default, fields[-1] = fields[-1], 0
    if default:
        text, type_name = default
        query = sql.SQL("select pg_column_size({}::{})").format(text, sql.SQL(type_name))
        # The type may be in a schema that this role cannot use.
        with contextlib.suppress(psycopg.ProgrammingError), connection.transaction():
            ((fields[-1],),) = connection.execute(query)
    return Attribute(*fields)


def _table(connection: Connection, columns: list[list[Any]], *fields: Any) -> Table:
    relation, schema, name, oid, toast, hides_rows, target, parents = fields
    # The server keeps an option as it was typed, which may be 0x1000 or 4e3.
    target = float.fromhex(target) if "x" in (target or "").lower() else float(target or 0)
    attributes = tuple(_attribute(connection, column) for column in columns)
    return Table(attributes, relation, schema, name, oid, toast, hides_rows, round(target), parents)


def list_tables(connection: Connection, selection: Selection) -> list[Table]:
    with snapshot(connection):
        chosen = [oid for name in selection.relations for oid in _named_tables(connection, name)]
        rows = connection.execute(sql_file(__package__, "tables.sql"), {"chosen": chosen})
        tables = [_table(connection, *row) for row in rows.fetchall()]
    known = {a.name for table in tables for a in table.attributes if a.holds_units}
    if unknown := set(selection.columns) - known:
        raise ReplayError(f"none of these tables has a compressible column {min(unknown)}")
    return tables


def file_names(connection: Connection) -> dict[str, str]:
    """From the way that WAL names this database's relations, to their names."""
    with snapshot(connection):
        return dict(connection.execute(sql_file(__package__, "file_names.sql")).fetchall())
