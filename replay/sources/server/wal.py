"""Copy a server's WAL as it is written, before it can be recycled."""

import time
from pathlib import Path

import psycopg

from replay.errors import ReplayError
from replay.postgres.connection import Connection
from replay.sources.server.catalog import snapshot
from replay.system.progress import Progress

_POLL_SECONDS = 0.2
_READ_BYTES = 8 << 20


def _flushed(connection: Connection) -> int:
    with snapshot(connection):
        ((lsn,),) = connection.execute(
            "select case when pg_is_in_recovery() then pg_last_wal_replay_lsn()"
            " else pg_current_wal_flush_lsn() end - '0/0'"
        )
    return int(lsn)


def _copy(connection: Connection, start: int, end: int, segment_size: int, folder: Path) -> None:
    while start < end:
        offset = start % segment_size
        number = f"{start >> 32:08X}{start % 2**32 // segment_size:08X}"
        size = min(end - start, segment_size - offset, _READ_BYTES)
        with snapshot(connection):
            ((name, data),) = connection.execute(
                "select name, pg_read_binary_file('pg_wal/' || name, %s, %s, true)"
                " from (select max(name) as name from pg_ls_waldir() where name ~ %s) as newest",
                [offset, size, f"^[0-9A-F]{{8}}{number}$"],
                binary=True,
            )
        if data is None or len(data) < size:
            raise ReplayError(
                "the server recycled its WAL faster than it could be copied; raise wal_keep_size"
            )
        with (folder / name).open("ab") as segment:
            segment.write(data)
        start += size


def follow(connection: Connection, seconds: float, folder: Path, progress: Progress) -> int:
    """Fill `folder` with segments. Returns the LSN at which the capture starts."""
    with snapshot(connection):
        query = "select pg_size_bytes(current_setting('wal_segment_size'))"
        ((segment_size,),) = connection.execute(query)
    start, began = _flushed(connection), time.monotonic()
    copied = (start - 1) // segment_size * segment_size
    try:
        while True:
            elapsed = time.monotonic() - began
            flushed = _flushed(connection)
            _copy(connection, copied, flushed, segment_size, folder)
            copied = flushed
            if elapsed >= seconds:
                return start
            progress("copying WAL", elapsed / seconds)
            time.sleep(_POLL_SECONDS)
    except psycopg.errors.InsufficientPrivilege as error:
        raise ReplayError(
            "capturing WAL needs a superuser, or EXECUTE on pg_ls_waldir() and "
            "pg_read_binary_file(text, bigint, bigint, boolean); with the REPLICATION right, "
            "run pg_receivewal and give its folder to `replay capture`"
        ) from error
