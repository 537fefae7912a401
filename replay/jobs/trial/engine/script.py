"""A pgbench script, or plain SQL, as a task.

One pgbench serves a whole round, so that connecting and warming up are not measured. Between
turns it waits at a gate, where it is told how many transactions to run next.
"""

import contextlib
import os
import re
import socket
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from replay.errors import ReplayError
from replay.jobs.trial.engine import positions
from replay.jobs.trial.engine.server import Server
from replay.jobs.trial.engine.tasks import Turn, Work, growth
from replay.system import processes
from replay.system.files import StrPath, scratch_folder

# pgbench keeps a client's variables from one transaction to the next. Its stdin is our socket.
_GATE = rb"""\if :replay_left <= 0
%b
\setshell replay_left echo >&0 && read count && echo $count
\endif
\set replay_left :replay_left - 1
"""
_REPORT_COUNTS = b"select pg_catalog.pg_stat_force_next_flush();"
_SQL_WITH_RANDOM = re.compile(rb"^(?!\s*\\).*\brandom", re.MULTILINE | re.IGNORECASE)
_MOST_PADDING = 8000  # A server takes at most 10,000 bytes of options.
_GOLDEN_STEP = 0.618034  # Its multiples spread evenly, however few the rounds are.
_ENDLESS = 2**31 - 1
_SLOW_SECONDS = 1.0  # Warming up is too small a part of such a transaction to be worth another.


def seeding(seed: int) -> bytes:
    """The lines that seed the server's random(), if replay_left is negative as it is at first."""
    return b"\\if :replay_left < 0\nselect pg_catalog.setseed(%.12f);\n\\endif\n" % (1 / (seed + 2))


def _keep_apart(client: int, backends: Sequence[int]) -> None:
    """A backend on its client's core never has to be woken, and then seems far cheaper.

    The scheduler would switch between the two at random. Parallel workers still use every core.
    """
    *others, last = sorted(os.sched_getaffinity(0))
    if others:
        os.sched_setaffinity(client, [last])
        for backend in backends:
            with contextlib.suppress(ProcessLookupError):  # That of pgbench's first connection.
                os.sched_setaffinity(backend, others)


def _heap_padding(seed: int) -> str:
    """Options that give a session's heap another layout in each round.

    A few bytes decide whether malloc gives pages back after every transaction, which has made a
    script a fifth slower. Sessions of a real server have every layout, so the rounds do too.
    """
    return f"-c replay.padding=x{'x' * int(seed * _GOLDEN_STEP % 1 * _MOST_PADDING)}"


class ScriptError(ReplayError):
    """pgbench gave up on a script."""


@dataclass
class Script:
    name: str
    text: bytes
    turn_seconds: float = 0.1
    options: Sequence[str] = ()  # Of pgbench, such as --define.
    encoding: str | None = None  # Of the text, if not the database's own.
    is_repeatable: bool = True  # If not, it runs only once on the saved data in each round.
    turns: int = field(default=1, init=False)
    _transactions: int = field(default=1, init=False)  # In a turn; the same for every arm.
    _warm_up: int = field(default=1, init=False)
    _buffers: dict[str, float] = field(default_factory=dict, init=False)  # By arm.
    _pgbench: Path | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        # pgbench reads past the end of a statement whose last characters are a variable.
        self.text += b"\n"

    def prepare(self, servers: Sequence[Server]) -> None:
        """Find how many transactions fill a turn, and count the buffers of one."""
        self._pgbench = servers[0].cluster.installation.program("pgbench")  # One client for all.
        with contextlib.ExitStack() as stack:
            clients = {}
            for server in servers:
                server.start_afresh()
                stack.callback(server.halt)
                clients[server.arm.name] = stack.enter_context(
                    self._client(server, 0, counting=True)
                )

            def seconds_of(transactions: int) -> float:
                done = []
                for server in servers:
                    before = server.buffers()
                    done.append(clients[server.arm.name](transactions).seconds)
                    if (buffers := growth(before, server.buffers())) is not None:
                        self._buffers[server.arm.name] = buffers / transactions
                return statistics.mean(done)

            transactions, seconds = 1, seconds_of(1)
            if not self.is_repeatable:
                self._warm_up = 0
                return
            if seconds < _SLOW_SECONDS:  # Most of that may have gone into filling caches.
                seconds = seconds_of(1)
            while seconds < self.turn_seconds / 2:
                transactions *= 3
                seconds = seconds_of(transactions)
        each = seconds / transactions
        self._transactions = max(round(self.turn_seconds / each), 1)
        self.turns = 4 if each < 2 * self.turn_seconds else 1
        self._warm_up = 2 * self._transactions if self.turns > 1 else int(each < _SLOW_SECONDS)

    def try_once(self, server: Server) -> None:
        """Without our own lines before it, so that an error has the line numbers of the file."""
        server.start_afresh()
        with scratch_folder() as folder:
            file = folder / "script"
            file.write_bytes(self.text)
            try:
                processes.run(self.command(server, file, 1, seed=0), env=self.environment(server))
            except ReplayError as error:
                raise self.error(server, str(error).partition("\n")[2], file) from error
        server.halt()

    @contextlib.contextmanager
    def session(self, server: Server, seed: int) -> Iterator[Turn]:
        server.start_afresh()
        with self._client(server, seed) as run:
            if self._warm_up:
                run(self._warm_up)
            server.checkpoint()  # Or warming up would have written the page images.
            each = self._buffers.get(server.arm.name)
            buffers = None if each is None else each * self._transactions
            yield lambda: run(self._transactions)._replace(buffers=buffers)

    def command(self, server: Server, file: Path, transactions: int, seed: int) -> list[StrPath]:
        pgbench = self._pgbench or server.cluster.installation.program("pgbench")
        counts = [f"--transactions={transactions}", f"--random-seed={seed}"]
        # pgbench would take an @ in the path for the start of a weight.
        return [pgbench, "--no-vacuum", f"--file={file}@1", *counts, *self.options]

    def environment(self, server: Server) -> Mapping[str, str]:
        session = {"PGUSER": server.user, "PGDATABASE": server.database}
        if self.encoding:
            session["PGCLIENTENCODING"] = self.encoding
        return server.cluster.environment | session

    def error(self, server: Server, said: str, file: Path) -> ScriptError:
        lines = said.replace(str(file), self.name).splitlines()
        said = "\n".join(
            line for line in lines if "random seed" not in line and "Run was aborted" not in line
        )
        said = positions.with_lines(said, self.name, self.text, file.read_bytes())
        return ScriptError(
            f"{self.name} failed in the arm {server.arm.name}:\n{processes.last_lines(said)}"
        )

    def _gated(self, server: Server, seed: int, counting: bool) -> bytes:
        """Only what a session needs, so that a timed one is much as under plain pgbench."""
        can_count = counting and server.cluster.installation.major >= 15
        start = seeding(seed) if _SQL_WITH_RANDOM.search(self.text) else b""
        return start + _GATE % (_REPORT_COUNTS if can_count else b"") + self.text

    @contextlib.contextmanager
    def _client(
        self, server: Server, seed: int, counting: bool = False
    ) -> Iterator[Callable[[int], Work]]:
        with contextlib.ExitStack() as stack:
            folder = stack.enter_context(scratch_folder())
            file, log = folder / "script", folder / "log"
            file.write_bytes(self._gated(server, seed, counting))
            ours, theirs = map(stack.enter_context, socket.socketpair())
            command = [*self.command(server, file, _ENDLESS, seed), "--define=replay_left=-1"]
            with theirs, log.open("wb") as said:
                pgbench = stack.enter_context(
                    processes.child(
                        command,
                        stdin=theirs,
                        stdout=subprocess.DEVNULL,
                        stderr=said,
                        env={**self.environment(server), "PGOPTIONS": _heap_padding(seed)},
                    )
                )

            def wait_at_gate() -> None:
                if not ours.recv(1):
                    raise self.error(server, log.read_text(errors="replace"), file)

            def run(transactions: int) -> Work:
                start = time.perf_counter()
                ours.sendall(b"%d\n" % transactions)
                wait_at_gate()
                return Work(transactions, time.perf_counter() - start)

            wait_at_gate()
            _keep_apart(pgbench.pid, server.backends())
            yield run
