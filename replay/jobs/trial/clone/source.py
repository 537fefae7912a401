"""What a trial learns from the catalog of the user's database."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import psycopg

from replay.errors import ReplayError
from replay.jobs.trial.clone import needs, tables
from replay.jobs.trial.clone.tables import Relation, Table
from replay.postgres.connection import Connection, read_only, sql_file

_OLDEST_MAJOR = 14  # The first that can say how a value is compressed.
LOCK_SECONDS = 10

# No name can mean a user's function, no policy runs, and every value prints exactly.
_SESSION = f"""
    set local search_path = pg_catalog, pg_temp; set local row_security = off;
    set local lock_timeout = '{LOCK_SECONDS}s'; set local statement_timeout = 0;
    set local max_parallel_workers_per_gather = 0; set local jit = off;
    set local synchronize_seqscans = off; set local constraint_exclusion = off;
    set local datestyle = iso; set local intervalstyle = postgres; set local extra_float_digits = 3;
    set local bytea_output = hex; set local quote_all_identifiers = off;
    set local standard_conforming_strings = on
"""


class Locale(NamedTuple):
    encoding: str
    collate: str
    ctype: str
    provider: str  # As in pg_database.
    provider_locale: str | None


class ByHand(NamedTuple):
    creation: list[str]
    indexes: list[str]
    bound: str | None  # Of a partition.


class ForeignKey(NamedTuple):
    table: str
    name: str
    definition: str


@dataclass(frozen=True)
class Source:
    version: str
    major: int
    locale: Locale
    has_checksums: bool
    search_path: list[str]
    settings: dict[str, str]
    own_settings: dict[str, str]  # Of extensions and applications.
    extensions: dict[str, str]  # The schema of each, in the order of their creation.
    tables: list[Table]
    left_out: dict[str, str]  # The reason, by the name of a table that may be needed.
    not_dumped: list[Relation]
    by_hand: dict[int, ByHand]
    parts: dict[str, tuple[int, ...]]  # See parts.sql.
    foreign_keys: list[ForeignKey]
    sequences: dict[str, int | None]  # The last value of each, if this role may see it.
    statistics_method: str | None


@contextlib.contextmanager
def reading(dsn: str) -> Iterator[Connection]:
    """One read-only transaction on the source."""
    with read_only(dsn) as connection, connection.transaction():
        connection.execute(_SESSION)
        yield connection


def count_parts(connection: Connection, names: Sequence[str]) -> dict[str, tuple[int, ...]]:
    rows = connection.execute(sql_file(__package__, "parts.sql"), [list(names)])
    return {name: tuple(counts) for name, *counts in rows}


def _resolve(connection: Connection, names: Sequence[str]) -> tuple[list[str], list[int]]:
    """The role's own search path, and the OIDs of the tables that `names` mean under it."""
    oids = []
    connection.execute("set local search_path to default")
    ((search_path,),) = connection.execute("select pg_catalog.current_schemas(false)")
    for name in names:
        try:
            query = "select pg_catalog.to_regclass(%s::pg_catalog.text)::pg_catalog.oid"
            ((oid,),) = connection.execute(query, [name])
        except (psycopg.ProgrammingError, psycopg.NotSupportedError) as error:
            raise ReplayError(f"--table {name}: {error.diag.message_primary}") from error
        if oid is None:
            raise ReplayError(f"--table {name}: the database has no such table")
        oids.append(oid)
    connection.execute(_SESSION)
    return search_path, oids


def _locale(connection: Connection) -> Locale:
    (row,) = connection.execute(
        "select pg_encoding_to_char(encoding), datcollate, datctype,"
        "       coalesce(entry ->> 'datlocprovider', 'c'),"
        "       coalesce(entry ->> 'datlocale', entry ->> 'daticulocale')"
        "  from pg_database d, to_jsonb(d) as entry where datname = current_database()"
    )
    return Locale(*row)


def _foreign_keys(connection: Connection, oids: list[int]) -> list[ForeignKey]:
    rows = connection.execute(
        "select conrelid::regclass::text, quote_ident(conname), pg_get_constraintdef(oid)"
        "  from pg_constraint where contype = 'f' and conparentid = 0"
        "   and conrelid = any(%(oids)s::oid[]) and confrelid = any(%(oids)s::oid[]) order by oid",
        {"oids": oids},
    )
    return [ForeignKey(*row) for row in rows]


def _sequences(connection: Connection, relations: Sequence[Relation]) -> dict[str, int | None]:
    rows = connection.execute(
        "select sequence::regclass::text,"
        "       case when has_sequence_privilege(sequence, 'select, usage')"
        "            then pg_sequence_last_value(sequence) end"
        "  from unnest(%s::oid[]) as sequence",
        [[relation.oid for relation in relations if relation.kind == "S"]],
    )
    return dict(rows.fetchall())


def describe(dsn: str, scripts_text: str, table_names: Sequence[str]) -> Source:
    with reading(dsn) as connection:
        major = connection.info.server_version // 10000
        if major < _OLDEST_MAJOR:
            raise ReplayError(
                f"a trial needs PostgreSQL {_OLDEST_MAJOR} or later, since {major} cannot say "
                "how a value is stored"
            )
        search_path, named = _resolve(connection, table_names)
        relations = tables.all_relations(connection)
        wanted = needs.needed_relations(connection, scripts_text, search_path, named)
        needed = [relation for relation in relations if relation.oid in wanted]
        copied, left_out = tables.describe(connection, needed)
        for relation in needed:
            if relation.oid in named and relation.name in left_out:
                raise ReplayError(f"{relation.name} cannot be copied: {left_out[relation.name]}")
        members = [member for table in copied for member in table.members]
        oids = [member.oid for member in members]
        partitions = [member.oid for table in copied for member in table.made_by_hand]
        dumped = {*oids, *(each.oid for each in needed if each.kind in "vS")} - set(partitions)
        by_hand = partitions + [member.oid for member in members if member.kind == "m"]
        ((checksums,),) = connection.execute("show data_checksums")
        ((statistics_method,),) = connection.execute(
            sql_file(__package__, "statistics_method.sql"), [oids]
        )
        extensions = connection.execute(
            "select extname, nspname from pg_extension e"
            "  join pg_namespace n on n.oid = extnamespace order by e.oid"
        )
        return Source(
            version=f"{major}.{connection.info.server_version % 10000}",
            major=major,
            locale=_locale(connection),
            has_checksums=checksums == "on",
            search_path=search_path,
            settings=dict(connection.execute(sql_file(__package__, "settings.sql")).fetchall()),
            own_settings=dict(
                connection.execute(sql_file(__package__, "own_settings.sql")).fetchall()
            ),
            extensions=dict(extensions.fetchall()),
            tables=copied,
            left_out=left_out,
            not_dumped=[relation for relation in relations if relation.oid not in dumped],
            by_hand={
                oid: ByHand(*row)
                for oid, *row in connection.execute(sql_file(__package__, "by_hand.sql"), [by_hand])
            },
            parts=count_parts(connection, [member.name for member in members]),
            foreign_keys=_foreign_keys(connection, oids),
            sequences=_sequences(connection, needed),
            statistics_method=statistics_method,
        )
