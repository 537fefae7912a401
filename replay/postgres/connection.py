"""Read-only sessions on a user's server."""

import contextlib
from collections.abc import Iterator
from importlib import resources
from typing import Any

import psutil
import psycopg

from replay.errors import ReplayError

_CLOCK_SLACK_SECONDS = 30

Connection = psycopg.Connection[Any]


def sql_file(package: str, name: str) -> bytes:
    return resources.files(package).joinpath(name).read_bytes()


def one_line(error: Exception) -> str:
    return " ".join(str(error).split())


def parameters(dsn: str) -> dict[str, str]:
    """Of a connection string, a URI or the bare name of a database."""
    try:
        return {key: str(value) for key, value in psycopg.conninfo.conninfo_to_dict(dsn).items()}
    except psycopg.Error:
        if "=" in dsn or "://" in dsn:  # libpq's message would quote it, password and all.
            raise ReplayError("--dsn is not a valid connection string or URI") from None
        return {"dbname": dsn}


@contextlib.contextmanager
def read_only(dsn: str) -> Iterator[Connection]:
    """Each `transaction()` of the session is read-only and has one snapshot."""
    try:
        with psycopg.connect(
            psycopg.conninfo.make_conninfo(**parameters(dsn)),
            autocommit=True,
            client_encoding="UTF8",
            fallback_application_name="replay",
            prepare_threshold=None,  # Poolers may not keep prepared statements.
        ) as connection:
            connection.read_only = True
            connection.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
            yield connection
    except psycopg.Error as error:
        raise ReplayError(f"PostgreSQL: {one_line(error)}") from error


def postmaster_pid(dsn: str) -> int:
    with read_only(dsn) as connection:
        ((pid, started),) = connection.execute(
            "select pid, backend_start from pg_catalog.pg_stat_activity"
            " where pid = pg_catalog.pg_backend_pid()"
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
