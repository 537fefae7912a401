"""Ask the server for the names of queries and tables. No table of the user's is read."""

import contextlib
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from psycopg import sql
from psycopg.conninfo import make_conninfo

from replay.errors import ReplayError
from replay.jobs.profile.attribution.literals import without_literals
from replay.jobs.profile.attribution.rows import Attribute
from replay.postgres.connection import Connection, read_only, sql_file
from replay.sources.server.catalog import snapshot

_MOST_DATABASES_SEARCHED = 20


class Relation(NamedTuple):
    table: str
    attributes: tuple[Attribute, ...]  # Empty for an index.


@dataclass
class Database:
    name: str | None = None
    by_file: dict[int, Relation] = field(default_factory=dict)
    by_toast_table: dict[int, Relation] = field(default_factory=dict)


class Names:
    """What cannot be looked up stays without a name, and a sentence added to `notes` says why."""

    def __init__(self, connection: Connection, notes: list[str]) -> None:
        first = connection.info
        # With the host fixed, since a connection string may list several servers.
        self._dsn = make_conninfo(
            first.dsn,
            host=first.host,
            hostaddr=first.hostaddr,
            port=first.port,
            password=first.password or None,
        )
        self._notes = notes
        with snapshot(connection):
            self._databases: dict[int, str] = dict(
                connection.execute(
                    "select oid, datname from pg_database where datallowconn"
                    " order by datname <> current_database(), datname <> 'postgres', oid"
                ).fetchall()
            )

    @contextlib.contextmanager
    def _session(self, database: str) -> Iterator[Connection]:
        dsn = make_conninfo(self._dsn, dbname=database)
        with read_only(dsn) as connection, snapshot(connection):
            yield connection

    def database(self, oid: int, files: Collection[int], toast_tables: Collection[int]) -> Database:
        found = Database(self._databases.get(oid))
        if found.name is None:
            return found
        wanted = {"files": list(files), "toast_tables": list(toast_tables)}
        try:
            with self._session(found.name) as session:
                rows = session.execute(sql_file(__package__, "relations.sql"), wanted).fetchall()
        except ReplayError:
            self._notes.append(
                f"The tables of {found.name} have no names, as that database could not be read."
            )
            return found
        for file, toast_table, table, attributes in rows:
            relation = Relation(table, tuple(Attribute(*each) for each in attributes or ()))
            found.by_file[file] = found.by_toast_table[toast_table] = relation
        return found

    def _stored_texts(self, database: str, query_ids: Collection[int]) -> dict[int, str] | None:
        with self._session(database) as session:
            schema = session.execute(sql_file(__package__, "statistics_view.sql")).fetchone()
            if schema is None:
                return None
            query = sql.SQL(
                "select distinct on (queryid) queryid, query from {}.pg_stat_statements"
                " where queryid = any ({}::int8[]) and query is not null"
                " order by queryid, calls desc"
            )
            rows = session.execute(query.format(sql.Identifier(*schema), list(query_ids)))
            return dict(rows.fetchall())

    def queries(self, query_ids: Collection[int]) -> dict[int, str]:
        """The extension shows all databases' statements, from any database that has it."""
        remedy = (
            "For their texts, add pg_stat_statements to shared_preload_libraries, and run "
            "CREATE EXTENSION pg_stat_statements."
        )
        for database in list(self._databases.values())[:_MOST_DATABASES_SEARCHED]:
            try:
                texts = self._stored_texts(database, query_ids)
            except ReplayError:
                remedy = (
                    "For their texts, check that pg_stat_statements is loaded, and that this role "
                    "can run SELECT query FROM pg_stat_statements in some database."
                )
                continue
            if texts is None:
                continue
            if len(texts) < len(query_ids):
                self._notes.append(
                    "Some queries have only an id. pg_stat_statements shows a text once the query "
                    "has succeeded, and another role's text only to members of pg_read_all_stats."
                )
            return {query_id: without_literals(text) for query_id, text in texts.items()}
        self._notes.append(f"Queries have only their ids. {remedy}")
        return {}
