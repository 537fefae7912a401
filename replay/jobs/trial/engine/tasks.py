"""What the arms are timed on."""

import contextlib
import re
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from replay.errors import ReplayError
from replay.jobs.trial.engine.server import Server
from replay.jobs.trial.engine.snapshot import Snapshot


class Work(NamedTuple):
    """What one turn did."""

    transactions: int
    seconds: float  # The sum of their latencies.
    buffers: float | None = None


Turn = Callable[[], Work]


class Task(Protocol):
    name: str
    turns: int  # Of each arm in a round.

    def prepare(self, servers: Sequence[Server]) -> None:
        """Called once, before the first round."""

    def session(self, server: Server, seed: int) -> contextlib.AbstractContextManager[Turn]:
        """Make the server ready for a round. Only the calls of the turn are measured."""


def growth(before: int | None, after: int | None) -> int | None:
    """Of a counter that may be unknown."""
    return None if before is None or after is None else after - before


def _nothing(server: Server) -> None:
    """The default of an optional hook."""


@dataclass
class Action:
    """Any work that Python starts, such as a COPY. `run` gets the server and a seed.

    Unless `run` returns its `Work`, it counts as one transaction that lasts as long as the call.
    """

    name: str
    run: Callable[[Server, int], Work | None]
    turns: int = 1
    before: Callable[[Server], object] = _nothing  # Before and after a round, and not measured.
    after: Callable[[Server], object] = _nothing

    def prepare(self, servers: Sequence[Server]) -> None:
        """An action needs no preparation."""

    @contextlib.contextmanager
    def session(self, server: Server, seed: int) -> Iterator[Turn]:
        seeds = iter(range(seed * self.turns, (seed + 1) * self.turns))

        def turn() -> Work:
            buffers, start = server.buffers(), time.perf_counter()
            work = self.run(server, next(seeds)) or Work(1, time.perf_counter() - start)
            server.wait_for_clients()
            return work._replace(buffers=growth(buffers, server.buffers()))

        server.start_afresh()
        self.before(server)
        server.wait_for_clients()
        yield turn
        self.after(server)


@dataclass
class Recovery:
    """Crash recovery of the saved data, through all the WAL that `write` makes on it.

    It counts as one transaction, whose latency is the time of redo.
    """

    name: str
    write: Callable[[Server], object]
    turns: int = field(default=1, init=False)
    _crashes: dict[str, Snapshot] = field(default_factory=dict, init=False)

    def prepare(self, servers: Sequence[Server]) -> None:
        self._crashes = {server.arm.name: self._crashed(server) for server in servers}

    def _crashed(self, server: Server) -> Snapshot:
        cluster = server.cluster
        control, wal = cluster.data / "global" / "pg_control", cluster.folder / "kept-wal"
        server.start_afresh()
        # This one says that the server runs, and that redo starts before the first write.
        early_control = control.read_bytes()
        cluster.sql("select pg_create_physical_replication_slot('recovery', true)")
        self.write(server)
        server.halt()
        cluster.wal.rename(wal)
        server.rewind()
        for segment in wal.glob("?" * 24):
            segment.replace(cluster.wal / segment.name)
        shutil.rmtree(wal)
        control.write_bytes(early_control)
        return Snapshot(cluster)

    @contextlib.contextmanager
    def session(self, server: Server, seed: int) -> Iterator[Turn]:
        cluster, settings = server.cluster, server.cluster.settings

        def turn() -> Work:
            cluster.start()
            log = cluster.log.read_text(errors="replace")
            times = re.findall(r"^([\d.]+) LOG: +redo (?:starts|done)", log, re.MULTILINE)
            if len(times) != 2:
                raise ReplayError(f"the server of {server.arm.name} had nothing to recover")
            return Work(1, max(float(times[1]) - float(times[0]), 0.001))

        server.halt()
        self._crashes[server.arm.name].restore()
        cluster.settings = settings | {"log_line_prefix": "%n ", "fsync": "off"}
        cluster.launch()
        cluster.settings = settings
        yield turn
