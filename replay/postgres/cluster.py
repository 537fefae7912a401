"""A throw-away cluster on a private socket."""

import contextlib
import os
import pwd
import re
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import psycopg
from psycopg import sql as composed

from replay.errors import ReplayError, UnavailableError
from replay.postgres.connection import one_line
from replay.postgres.installation import Installation
from replay.system import processes
from replay.system.files import StrPath, scratch_folder, temporary_folder, unfit_tmpdir

_START_SECONDS = 3600  # Crash recovery of a large run is part of starting.
_LONGEST_SOCKET_FOLDER = 107 - len("/.s.PGSQL.5432")  # Linux limits the path of a socket.
_DEFAULTS = {"listen_addresses": "", "fsync": "off", "dynamic_shared_memory_type": "mmap"}

Settings = Mapping[str, object]


def _unprivileged_user() -> dict[str, Any]:
    """Popen options for server programs, which refuse to run as root."""
    if os.geteuid() != 0:
        return {}
    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


def check_server_reaches_tmpdir() -> None:
    if owner := _unprivileged_user():
        try:
            processes.run(["test", "-x", tempfile.gettempdir()], cwd="/", **owner)
        except ReplayError as error:
            raise unfit_tmpdir(
                "is closed to the user nobody, as whom a throw-away server runs under root",
                "a folder that every user can enter, such as /tmp",
            ) from error


def _socket_folder(folder: Path) -> contextlib.AbstractContextManager[Path]:
    """The cluster's own folder, unless libpq and the server cannot take its name for a socket."""
    if len(os.fsencode(folder)) <= _LONGEST_SOCKET_FOLDER and re.fullmatch(
        r"[\w./-]+", str(folder)
    ):
        return contextlib.nullcontext(folder)
    return temporary_folder("replay-", Path("/tmp"))


class Cluster:
    """Use `temporary_cluster` to get one."""

    def __init__(
        self, installation: Installation, folder: Path, socket_folder: Path, settings: Settings
    ) -> None:
        self.installation = installation
        self.folder = folder
        self.socket_folder = socket_folder
        self.data = folder / "data"
        self.wal = self.data / "pg_wal"
        self.log = folder / "server.log"
        self.settings: dict[str, object] = {**_DEFAULTS, **settings}
        # The user's PGHOSTADDR, PGOPTIONS and the like are meant for another server.
        self.dsn = psycopg.conninfo.make_conninfo(
            host=str(socket_folder),
            port=5432,
            user="postgres",
            dbname="postgres",
            hostaddr="",
            options="",
        )
        if installation.major >= 13:
            self.dsn += " channel_binding=disable"
        self.environment = {k: v for k, v in os.environ.items() if not k.startswith("PG")} | {
            "PGHOST": str(socket_folder),
            "PGPORT": "5432",
            "PGUSER": "postgres",
            "PGDATABASE": "postgres",
            "LC_ALL": "C",  # We read what these programs print.
        }
        self.owner = _unprivileged_user()
        self.pid = 0
        self._running = contextlib.ExitStack()

    def initdb(self, segment_mib: int | None, extra_options: Sequence[str] = ()) -> None:
        if self.owner:
            for folder in (self.folder, self.socket_folder):
                os.chown(folder, self.owner["user"], self.owner["group"])
        options = ["-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "--nosync"]
        if segment_mib is not None:
            options.append(f"--wal-segsize={segment_mib}")
        try:
            self.run_as_owner("initdb", "-D", self.data, *options, *extra_options)
        except UnavailableError as error:
            if not self.owner:
                raise
            raise UnavailableError(
                f"{error}; under root the server runs as the user nobody, who must reach "
                f"{self.installation.bindir}"
            ) from error

    def run_as_owner(self, program: str, *arguments: StrPath) -> str:
        command = [self.installation.program(program), *arguments]
        return processes.run(command, env=self.environment, cwd="/", **self.owner)

    def launch(self) -> None:
        """Make the server's process, so that `pid` is known, but hold it until `start`."""
        command: list[StrPath] = [self.installation.program("postgres"), "-D", self.data]
        command += ["-k", self.socket_folder]
        for name, value in self.settings.items():
            command += ["-c", f"{name}={value}"]
        with self.log.open("wb") as log:
            self._server = self._running.enter_context(
                processes.child(
                    processes.held(command),
                    stop=signal.SIGQUIT,
                    stdin=subprocess.PIPE,
                    stdout=log,
                    stderr=log,
                    env=self.environment,
                    cwd="/",
                    **self.owner,
                )
            )
        self.pid = self._server.pid

    def start(self) -> None:
        if not self.pid:
            self.launch()
        assert self._server.stdin
        self._server.stdin.close()
        deadline = time.monotonic() + _START_SECONDS
        while self._server.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(FileNotFoundError):
                state = (self.data / "postmaster.pid").read_text().split()
                if state[:1] == [str(self.pid)] and state[-1] == "ready":
                    return
            time.sleep(0.005)
        said = processes.last_lines(self.log.read_text(errors="replace"))
        raise ReplayError(f"PostgreSQL {self.installation.version} did not start:\n{said}")

    def stop(self) -> None:
        """Shut down cleanly."""
        self._server.send_signal(signal.SIGINT)
        self._server.wait()
        self.crash()

    def crash(self) -> None:
        """Stop at once, so that the next start runs recovery."""
        self._running.close()
        self.pid = 0

    def restart(self, **settings: object) -> None:
        self.stop()
        self.settings.update(settings)
        self.start()

    def connect(self) -> psycopg.Connection[Any]:
        return psycopg.connect(self.dsn, autocommit=True, client_encoding="UTF8")

    def sql(self, query: str | composed.Composed, *parameters: object) -> list[tuple[Any, ...]]:
        """Run statements in a new session, and return the rows of the last."""
        with self.connect() as connection:
            cursor = connection.execute(query, parameters or None)
            while cursor.nextset():
                pass
            return cursor.fetchall() if cursor.description else []

    def value(self, query: str, *parameters: object) -> Any:
        return self.sql(query, *parameters)[0][0]

    def insert_lsn(self) -> int:
        return int(self.value("select pg_current_wal_insert_lsn() - '0/0'"))

    def choices(self, setting: str) -> list[str]:
        """The values that this build accepts for an enum setting."""
        rows = self.sql("select enumvals from pg_settings where name = %s", setting)
        return list(rows[0][0] or []) if rows else []

    def pgbench(self, *arguments: object) -> str:
        command = list(map(str, (self.installation.program("pgbench"), *arguments)))
        return processes.run(command, env=self.environment)


@contextlib.contextmanager
def temporary_cluster(
    installation: Installation,
    settings: Settings | None = None,
    *,
    segment_mib: int | None = None,
    initdb_options: Sequence[str] = (),
) -> Iterator[Cluster]:
    """A running server that is gone, with its files, after the block."""
    check_server_reaches_tmpdir()
    with scratch_folder() as folder, _socket_folder(folder) as socket_folder:
        cluster = Cluster(installation, folder, socket_folder, settings or {})
        try:
            cluster.initdb(segment_mib, initdb_options)
            cluster.start()
            yield cluster
        except psycopg.Error as error:
            raise ReplayError(f"the throw-away cluster failed: {one_line(error)}") from error
        finally:
            cluster.crash()
