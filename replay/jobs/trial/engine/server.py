"""An arm of a trial, and the private server that runs it."""

import contextlib
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

import psycopg
from psycopg.conninfo import make_conninfo

from replay.errors import UnavailableError
from replay.jobs.trial.engine.snapshot import Snapshot
from replay.kernels.in_server import Preload, preloaded
from replay.kernels.kernel import Kernel
from replay.postgres import workloads
from replay.postgres.cluster import Cluster, Settings, temporary_cluster
from replay.postgres.connection import Connection, session, sql_file
from replay.postgres.installation import Installation
from replay.system.progress import Progress, silent

StorageMethod = Literal["pglz", "lz4", "external"]

# A new WAL file costs a server little, since it reuses old ones. Ours have none to reuse.
_SETTINGS = workloads.QUIET | {"wal_init_zero": "off", "wal_recycle": "off", "max_wal_senders": 0}
_OTHER_CLIENTS = """
    select pid from pg_stat_activity
     where backend_type = 'client backend' and pid <> pg_backend_pid()
"""


@dataclass(frozen=True)
class Arm:
    """One of the alternatives that a trial compares."""

    name: str
    installation: Installation
    method: StorageMethod | None = None  # pglz and lz4 become default_toast_compression.
    settings: Settings = field(default_factory=dict)
    kernels: Sequence[Kernel] = ()  # In place of the server's pglz. See `kernel_check`.


@dataclass
class Server:
    """Use `started` or `loaded` to get one."""

    arm: Arm
    cluster: Cluster
    preload: Preload | None
    user: str = "postgres"  # As whom, and where, tasks run.
    database: str = "postgres"
    load_seconds: float = 0.0
    size_bytes: int = 0  # Of the tables that were loaded, with their TOAST and indexes.
    _snapshot: Snapshot | None = None
    _monitor: Connection | None = None

    def connect(self) -> Connection:
        """A session as the tasks have it."""
        return session(make_conninfo(self.cluster.dsn, user=self.user, dbname=self.database))

    def connect_as_superuser(self, database: str | None = None) -> Connection:
        """A session in which no name can mean a function that was copied from elsewhere."""
        options = "-c search_path=pg_catalog,pg_temp"
        return session(
            make_conninfo(self.cluster.dsn, dbname=database or self.database, options=options)
        )

    def save(self) -> None:
        """Take the data as it is now as the start of every round, and stop the server."""
        with self.connect_as_superuser() as connection:
            ((self.size_bytes,),) = connection.execute(sql_file(__package__, "size.sql"))
        self.cluster.stop()
        self._snapshot = Snapshot(self.cluster)

    def halt(self) -> None:
        if self._monitor:
            self._monitor.close()
            self._monitor = None
        self.cluster.crash()

    def rewind(self) -> None:
        """Stop the server, and undo all that was written since `save`."""
        assert self._snapshot
        self.halt()
        self._snapshot.restore()

    def start_afresh(self) -> None:
        """Start on the saved data, with as much of it in shared buffers as fits there."""
        self.rewind()
        self.cluster.start()
        # In another database, so that its own buffers are not counted.
        self._monitor = self.connect_as_superuser("template1")
        with self.connect_as_superuser() as connection:
            try:
                connection.execute(sql_file(__package__, "prewarm.sql"))
            except psycopg.errors.UndefinedFile as error:
                raise UnavailableError(
                    f"PostgreSQL in {self.arm.installation.bindir} lacks the module pg_prewarm; "
                    "install its contrib package, or run `make -C contrib/pg_prewarm install`"
                ) from error
        self.wait_for_clients()

    def backends(self) -> list[int]:
        """The process ids of the sessions that tasks have open."""
        assert self._monitor
        return [pid for (pid,) in self._monitor.execute(_OTHER_CLIENTS)]

    def wait_for_clients(self) -> None:
        """Until the backends of closed sessions have ended, and so have reported their counts."""
        while self.backends():
            time.sleep(0.001)

    def checkpoint(self) -> None:
        assert self._monitor
        self._monitor.execute("checkpoint")

    def wal_position(self) -> int | None:
        """None unless `start_afresh` started the server."""
        if not self._monitor:
            return None
        ((position,),) = self._monitor.execute("select pg_current_wal_insert_lsn() - '0/0'")
        return int(position)

    def buffers(self) -> int | None:
        """Hits and reads so far. None before PostgreSQL 15, which reports them too late."""
        assert self._monitor
        query = "select blks_hit + blks_read from pg_stat_database where datname = %s"
        ((count,),) = self._monitor.execute(query, [self.database])
        return int(count) if self.cluster.installation.major >= 15 else None

    def kernel_calls(self) -> dict[str, int]:
        """So far, by operation. Empty without a kernel."""
        return dict[str, int](self.preload.calls().items()) if self.preload else {}


@contextlib.contextmanager
def started(arm: Arm, initdb_options: Sequence[str] = ()) -> Iterator[Server]:
    """The arm's server, running and empty. It is gone after the block."""
    with contextlib.ExitStack() as stack:
        preload = None
        if arm.kernels:
            preload = stack.enter_context(preloaded(arm.kernels, arm.installation))
        cluster = stack.enter_context(
            temporary_cluster(arm.installation, _SETTINGS, initdb_options=initdb_options)
        )
        if arm.method in ("pglz", "lz4"):
            setting = "default_toast_compression"
            cluster.settings |= workloads.checked_setting(cluster, setting, arm.method)
        if preload:
            preload.attach(cluster)
        cluster.restart(**arm.settings)
        server = Server(arm, cluster, preload)
        stack.callback(server.halt)
        yield server


@contextlib.contextmanager
def loaded(
    arms: Sequence[Arm], load: Callable[[Server], object], progress: Progress = silent
) -> Iterator[list[Server]]:
    """A server for each arm, filled by `load` and saved."""
    with contextlib.ExitStack() as stack:
        servers: list[Server] = []
        for arm in arms:
            progress(f"loading the data for {arm.name}", len(servers) / len(arms))
            server = stack.enter_context(started(arm))
            start = time.perf_counter()
            load(server)
            server.load_seconds = time.perf_counter() - start
            server.save()
            servers.append(server)
        yield servers
