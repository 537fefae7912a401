"""Keep the probes on a server while a block runs, and collect what they write."""

import contextlib
import os
import platform
import random
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import BinaryIO, NamedTuple

import psutil

from replay.errors import UnavailableError
from replay.jobs.profile.attribution import programs, uprobes
from replay.jobs.profile.attribution.binary import ServerBinary
from replay.jobs.profile.attribution.pacing import Pacer
from replay.jobs.profile.attribution.records import Access, Maps, Tally
from replay.model.blobs import Array

FIRST_WITH_QUERY_IDS = 14
_READERS = {
    "detoast_attr": Access.WHOLE,
    "detoast_attr_slice": Access.PREFIX,
    "detoast_external_attr": Access.COPY,
}
_STATISTICS_READERS = (
    "get_attstatsslot",
    "statext_dependencies_load",
    "statext_expressions_load",
    "statext_mcv_load",
    "statext_ndistinct_load",
)


class Turn(NamedTuple):
    """A time in which the probes on values were in every process."""

    seconds: float
    chance: float
    reads: Array


@dataclass
class Observations:
    statements: BinaryIO  # A scratch file of STATEMENT records, which may be very many.
    statistics_readers: list[range]  # Where the planner's readers lie in the executable.
    started: int  # In nanoseconds of the monotonic clock.
    seconds: float = 0.0
    turns: list[Turn] = field(default_factory=list)
    pages: dict[bytes, bytes] = field(default_factory=dict)  # By their PAGE_KEY.
    lost_statements: int = 0
    lost_reads: int = 0


def _cpu_seconds(server: psutil.Process) -> float:
    total = 0.0
    with contextlib.suppress(psutil.NoSuchProcess):
        for process in [server, *server.children()]:
            with contextlib.suppress(psutil.NoSuchProcess):
                times = process.cpu_times()
                total += times.user + times.system + times.children_user + times.children_system
    return total


class Probes:
    """Defined for one server and ready. They are gone when `cleanup` closes."""

    def __init__(self, cleanup: contextlib.ExitStack, pid: int) -> None:
        self._server = psutil.Process(pid)
        binary = ServerBinary(cleanup.enter_context(open(f"/proc/{pid}/exe", "rb")))  # noqa: SIM115
        if binary.major is None:
            raise UnavailableError("the process is not a PostgreSQL server")
        self.major = binary.major
        self._maps = maps = Maps(cleanup)
        definitions = uprobes.Definitions(cleanup, binary.path)
        on_statements = {"pgstat_report_activity": programs.on_activity(maps, self.major)}
        if self.major >= FIRST_WITH_QUERY_IDS:
            on_statements["pgstat_report_query_id"] = programs.on_query_id(maps)
        self._on_statements = [
            definitions.define(function, binary.site(function, 2).file_offset, code)
            for function, code in on_statements.items()
        ]
        self._on_values = []
        for function, access in _READERS.items():
            site = binary.site(function, 3 if access == Access.PREFIX else 1)
            code = programs.on_read(maps, binary, site, access)
            self._on_values.append(definitions.define(function, site.file_offset, code))
        self._statistics_readers = [binary.extent(name) for name in _STATISTICS_READERS]

    @contextlib.contextmanager
    def watching(self, statements: BinaryIO) -> Iterator[Observations]:
        """The observations are complete after the block."""
        stop, is_ready = threading.Event(), threading.Event()
        with uprobes.attached(self._on_statements, self._server), ThreadPoolExecutor(1) as thread:
            seen = Observations(statements, self._statistics_readers, time.monotonic_ns())
            try:
                turns = thread.submit(self._take_turns, seen, is_ready, stop)
                turns.add_done_callback(lambda _: is_ready.set())
                is_ready.wait()
                yield seen
            finally:
                stop.set()
            turns.result()
        self._collect(seen)
        seen.lost_statements = self._maps.tally(Tally.LOST_STATEMENTS)
        seen.lost_reads = self._maps.tally(Tally.LOST_READS)

    def _collect(self, seen: Observations) -> None:
        seen.statements.write(self._maps.statements.drain().tobytes())
        for page in self._maps.pages.drain():
            seen.pages[page["key"].tobytes()] = page["contents"].tobytes()

    def _take_turns(
        self, seen: Observations, is_ready: threading.Event, stop: threading.Event
    ) -> None:
        pacer = Pacer(random.Random())
        first_start, first_cpu_seconds = time.monotonic(), _cpu_seconds(self._server)
        busy_cores, next_look_at_load = 1.0, 0.25
        hits_before, is_on = 0, False
        with contextlib.ExitStack() as on_values:
            while not (is_ready.is_set() and stop.is_set()):
                if not pacer.watches_next_turn():
                    on_values.close()
                    is_on = False
                    stop.wait(pacer.turn_seconds())
                    self._collect(seen)
                    continue
                attach_seconds = 0.0
                if not is_on:
                    before = time.thread_time()
                    on_values.enter_context(uprobes.attached(self._on_values, self._server))
                    if seen.turns:  # The first time cannot be avoided.
                        # Taking them out costs as much again, and any core may do both.
                        attach_seconds = 2 * (time.thread_time() - before) / (os.cpu_count() or 1)
                    self._maps.reads.drain()  # These came while only some processes had probes.
                    is_on, start = True, time.monotonic()
                is_ready.set()
                stop.wait(pacer.turn_seconds())
                reads, end = self._maps.reads.drain(), time.monotonic()
                seen.turns.append(Turn(end - start, pacer.chance, reads))
                seen.seconds = end - first_start
                self._collect(seen)
                if seen.seconds > next_look_at_load:  # Looking at every process has its own cost.
                    busy_cores = (_cpu_seconds(self._server) - first_cpu_seconds) / seen.seconds
                    next_look_at_load = min(2 * seen.seconds, seen.seconds + 5)
                hits = self._maps.tally(Tally.VALUE_PROBE_HITS)
                pacer.account(
                    end - start,
                    hits=hits - hits_before,
                    reads=len(reads),
                    attach_seconds=attach_seconds,
                    busy_cores=busy_cores,
                )
                hits_before, start = hits, end
            seen.seconds = time.monotonic() - first_start


@contextlib.contextmanager
def _refusals_explained() -> Iterator[None]:
    if platform.machine() != "x86_64":
        raise UnavailableError("probes work only on x86-64")
    try:
        yield
    except PermissionError as error:
        raise UnavailableError(
            "probes are not permitted; run replay as root (in a container, with --privileged), on "
            "a kernel that was not started with lockdown=confidentiality"
        ) from error
    except OSError as error:
        raise UnavailableError(
            f"the kernel refused the probes ({error.strerror}); they need Linux 5.8 or later, "
            "built with CONFIG_UPROBE_EVENTS and CONFIG_BPF_EVENTS"
        ) from error


def require_rights() -> None:
    with _refusals_explained(), uprobes.tracefs():
        pass


@contextlib.contextmanager
def probes_for(pid: int) -> Iterator[Probes]:
    """Raises UnavailableError, with the remedy, where probes cannot be used."""
    with contextlib.ExitStack() as cleanup:
        with _refusals_explained():
            probes = Probes(cleanup, pid)
        yield probes
