"""Turn an arm's empty server into a copy of the source."""

import time
from collections import Counter
from dataclasses import dataclass

import psycopg

from replay.jobs.trial.clone import database
from replay.jobs.trial.clone.dump import Dump
from replay.jobs.trial.clone.rows import Loader
from replay.jobs.trial.clone.schema import CopyError, Schema
from replay.jobs.trial.clone.tables import UNCOMPRESSED, Methods, Table
from replay.jobs.trial.engine.server import Server
from replay.postgres.connection import Connection, encoded, one_line


@dataclass
class Filled:
    compressed_values: Counter[str]  # By method.
    notes: list[str]


def compressed_values(stored: Counter[Methods]) -> Counter[str]:
    counts = Counter[str]()
    for methods, rows in stored.items():
        for method in methods:
            counts[method] += rows
    del counts[UNCOMPRESSED]
    return counts


def _load(server: Server, connection: Connection, dump: Dump, table: Table, filled: Filled) -> None:
    loader, method = Loader(connection, dump, table), server.arm.method
    stored = loader.load_as(method) if method else loader.load_as_stored()
    if stored.total() != table.rows:
        raise CopyError(f"{table.name} got {stored.total():,} of its {table.rows:,} rows")
    if not method and (unlike := (table.stored - stored).total()):
        filled.notes.append(
            f"In the arm {server.arm.name}, {unlike:,} of the {table.rows:,} rows of {table.name} "
            "have a value that could not be given the method that it has in the source."
        )
    filled.compressed_values += compressed_values(stored)
    server.load_seconds += loader.seconds


def _analyze(server: Server, connection: Connection, dump: Dump) -> None:
    """Statistics are compressed by the default method of the session that gathers them."""
    source, setting = dump.source, "default_toast_compression"
    if source.statistics_method and setting not in server.cluster.settings:
        connection.execute(
            "select pg_catalog.set_config(%s, %s, false)", [setting, source.statistics_method]
        )
    for table in source.tables:
        connection.execute(encoded(connection, f"vacuum (freeze, analyze) {table.name}"))


def fill(server: Server, dump: Dump, buffer_bytes: int) -> Filled:
    """The time to load is that of the rows and the indexes. The server is saved afterwards."""
    filled = Filled(Counter(), database.create(server, dump.source, buffer_bytes))
    try:
        with server.connect() as connection:
            connection.execute("set statement_timeout = 0; set default_transaction_read_only = off")
            schema = Schema(server, dump, connection)
            schema.create_tables()
            for table in dump.source.tables:
                _load(server, connection, dump, table, filled)
            start = time.perf_counter()
            schema.create_indexes()
            server.load_seconds += time.perf_counter() - start
            filled.notes += schema.add_foreign_keys()
            schema.set_sequences()
            _analyze(server, connection, dump)
    except psycopg.Error as error:
        raise CopyError(error.diag.message_primary or one_line(error)) from error
    server.save()
    return filled
