"""Read-only sessions on a user's server."""

import contextlib
import json
import re
from collections.abc import Iterator
from importlib import resources
from typing import Any

import psutil
import psycopg
from psycopg.abc import Buffer
from psycopg.adapt import Dumper, Loader
from psycopg.types.json import set_json_loads

from replay.errors import ReplayError
from replay.postgres import conninfo, spelling

_CLOCK_SLACK_SECONDS = 30
_UNDECODED = re.compile("[\udc80-\udcff]")

Connection = psycopg.Connection[Any]


def sql_file(package: str, name: str) -> bytes:
    return resources.files(package).joinpath(name).read_bytes()


def one_line(error: Exception) -> str:
    return " ".join(str(error).split())


class _NameLoader(Loader):
    def load(self, data: Buffer) -> str:
        return spelling.decoded(bytes(data))


class _BinaryNameLoader(_NameLoader):
    format = psycopg.pq.Format.BINARY


class _SqlAsciiDumper(Dumper):
    def dump(self, obj: str) -> bytes:
        return spelling.encoded(obj, "SQL_ASCII")


def server_encoding(connection: Connection) -> str:
    return connection.info.parameter_status("server_encoding") or ""


def encoded(connection: Connection, query: str) -> bytes:
    """A query that holds names, ready to be run without parameters."""
    return spelling.encoded(query, server_encoding(connection))


def loaded_json(data: str | bytes) -> Any:
    text = data if isinstance(data, str) else data.decode(errors="surrogateescape")
    return json.loads(_UNDECODED.sub(lambda byte: rf"\\x{ord(byte[0]) & 0xFF:02x}", text))


def _connect(dsn: str, client_encoding: str) -> Connection:
    return conninfo.connect(
        dsn,
        autocommit=True,
        client_encoding=client_encoding,
        fallback_application_name="replay",
        prepare_threshold=None,  # Poolers may not keep prepared statements.
    )


def session(dsn: str) -> Connection:
    """A SQL_ASCII server refuses to send a UTF-8 client any name that is not UTF-8."""
    connection = _connect(dsn, "UTF8")
    if server_encoding(connection) == "SQL_ASCII":
        connection.close()
        connection = _connect(dsn, "SQL_ASCII")
        connection.adapters.register_dumper(str, _SqlAsciiDumper)
        set_json_loads(loaded_json, connection)
        for type_name in ("text", "name", "varchar", '"char"'):
            connection.adapters.register_loader(type_name, _NameLoader)
            connection.adapters.register_loader(type_name, _BinaryNameLoader)
    return connection


@contextlib.contextmanager
def read_only(dsn: str) -> Iterator[Connection]:
    """Each `transaction()` of the session is read-only and has one snapshot."""
    try:
        with session(dsn) as connection:
            connection.read_only = True
            connection.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
            yield connection
    except psycopg.Error as error:
        raise ReplayError(f"PostgreSQL: {one_line(error)}") from error


def postmaster_pid(dsn: str) -> int:
    with read_only(dsn) as connection:
        ((pid, started),) = connection.execute(
            "select pid, backend_start from pg_catalog.pg_stat_activity"
            " where pid operator(pg_catalog.=) pg_catalog.pg_backend_pid()"
        )
        with contextlib.suppress(psutil.Error):
            backend = psutil.Process(pid)
            postmaster = backend.parent()
            # A server elsewhere may well have a backend with the number of some process here.
            is_it = abs(started.timestamp() - backend.create_time()) < _CLOCK_SLACK_SECONDS
            if postmaster and backend.name() in ("postgres", "postmaster") and is_it:
                return int(postmaster.pid)
    raise ReplayError(
        "this server's processes are not on this machine, or are in a container; profile it where "
        "it runs, or give the host's --pid of its postmaster"
    )
