"""Keep the probes on a server while a block runs, and collect what they write."""

import contextlib
import functools
import platform
import random
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import BinaryIO, NamedTuple

from replay.errors import UnavailableError
from replay.jobs.profile.attribution import statement_programs, unfinished, uprobes, value_programs
from replay.jobs.profile.attribution.binary import ServerBinary
from replay.jobs.profile.attribution.pacing import MOST_HITS_A_TURN, Pacer, ServerLoad
from replay.jobs.profile.attribution.records import Access, Maps, Tally
from replay.model.blobs import Array

_ON_STATEMENTS = {  # Each with the number of arguments that its program reads.
    "pgstat_report_activity": (statement_programs.on_activity, 2),
    "EndCommand": (statement_programs.on_end_of_command, 0),
    "proc_exit": (statement_programs.on_exit, 0),
}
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

    start: int
    end: int
    weight: float  # It stands for this many times its length.
    reads: Array


@dataclass
class Observations:
    statements: BinaryIO  # A scratch file of STATEMENT records, which may be very many.
    statistics_readers: list[range]  # Where the planner's readers lie in the executable.
    started: int  # In nanoseconds of the monotonic clock.
    ended: int = 0
    turns: list[Turn] = field(default_factory=list)
    pages: dict[bytes, bytes] = field(default_factory=dict)  # By their PAGE_KEY.
    lost_statements: int = 0
    lost_reads: int = 0

    @property
    def seconds(self) -> float:
        return (self.ended - self.turns[0].start) / 1e9

    @property
    def counted_seconds(self) -> float:
        return sum(turn.end - turn.start for turn in self.turns) / 1e9


class Probes:
    """Defined for one server and ready. They are gone when `cleanup` closes."""

    def __init__(self, cleanup: contextlib.ExitStack, pid: int) -> None:
        self._pid = pid
        uprobes.children(pid)  # A kernel without this list fails here, and not in mid-profile.
        executable = cleanup.enter_context(open(f"/proc/{pid}/exe", "rb"))  # noqa: SIM115
        binary = ServerBinary(executable, pid)
        self._attached = functools.partial(uprobes.attached, root=pid)
        if binary.base and uprobes.suits_whole_executable(pid):
            self._attached = functools.partial(uprobes.attached_to_executable)
        self._binary, self.has_query_ids = binary, binary.query_id_offset is not None
        self._maps = maps = Maps(cleanup)
        definitions = uprobes.Definitions(cleanup, binary.path)
        self._on_statements = []
        for function, (program, arguments) in _ON_STATEMENTS.items():
            site = binary.site(function, arguments)
            code = program(maps, binary, site)
            self._on_statements.append(definitions.define(function, site.file_offset, code))
        self._on_values = []
        for function, access in _READERS.items():
            site = binary.site(function, 3 if access == Access.PREFIX else 1)
            code = value_programs.on_read(maps, binary, site, access)
            self._on_values.append(definitions.define(function, site.file_offset, code))
        self._statistics_readers = [binary.extent(name) for name in _STATISTICS_READERS]

    @contextlib.contextmanager
    def watching(self, statements: BinaryIO) -> Iterator[Observations]:
        """The observations are complete after the block."""
        stop, is_ready = threading.Event(), threading.Event()
        with self._attached(self._on_statements), ThreadPoolExecutor(1) as thread:
            seen = Observations(statements, self._statistics_readers, time.monotonic_ns())
            try:
                turns = thread.submit(self._take_turns, seen, is_ready, stop)
                turns.add_done_callback(lambda _: is_ready.set())
                is_ready.wait()
                yield seen
            finally:
                stop.set()
            turns.result()
            statements.write(unfinished.statements(self._pid, self._binary, self._maps).tobytes())
        self._collect(seen)
        seen.lost_statements = self._maps.tally(Tally.LOST_STATEMENTS)
        seen.lost_reads = self._maps.tally(Tally.LOST_READS)

    def _collect(self, seen: Observations) -> None:
        seen.statements.write(self._maps.statements.drain().tobytes())
        for page in self._maps.pages.drain():
            seen.pages[page["key"].tobytes()] = page["contents"].tobytes()

    def _wait_out_turn(self, seconds: float, glance_seconds: float, stop: threading.Event) -> int:
        """Returns the hits in this turn, sooner if they have already cost as much as one may."""
        end, before = time.monotonic() + seconds, self._maps.tally(Tally.VALUE_PROBE_HITS)
        while True:
            stop.wait(min(end - time.monotonic(), glance_seconds))
            hits = self._maps.tally(Tally.VALUE_PROBE_HITS) - before
            if hits > MOST_HITS_A_TURN or stop.is_set() or time.monotonic() >= end:
                return hits

    def _take_turns(
        self, seen: Observations, is_ready: threading.Event, stop: threading.Event
    ) -> None:
        pacer, load = Pacer(random.Random()), ServerLoad(self._pid)
        start = None  # Of the current turn, while the probes on values are on.
        switching_seconds = 0.0  # Our CPU time for putting them on and taking them off.
        with contextlib.ExitStack() as on_values:
            while not (seen.turns and stop.is_set()):
                seconds, attach_seconds = pacer.turn_seconds(), 0.0
                is_too_dear = start is None and not pacer.affords(switching_seconds)
                if is_too_dear or not pacer.watches_next_turn():
                    on_values.close()
                    start = None
                    stop.wait(seconds)
                    self._collect(seen)
                    continue
                if start is None:
                    before = time.thread_time()
                    on_values.enter_context(self._attached(self._on_values))
                    switching_seconds = 2 * (time.thread_time() - before)
                    if seen.turns:  # The first time cannot be avoided.
                        attach_seconds = switching_seconds
                    self._maps.reads.drain()  # These came while only some processes had probes.
                    start = time.monotonic_ns()
                is_ready.set()
                hits = self._wait_out_turn(seconds, pacer.glance_seconds(), stop)
                reads, end = self._maps.reads.drain(), time.monotonic_ns()
                is_cut_short = hits > MOST_HITS_A_TURN
                if is_cut_short:
                    on_values.close()
                    stop.wait(seconds - (time.monotonic_ns() - start) / 1e9)
                whole_turn = (time.monotonic_ns() if is_cut_short else end) - start
                seen.turns.append(
                    Turn(start, end, whole_turn / (end - start) / pacer.chance, reads)
                )
                start = None if is_cut_short else end
                self._collect(seen)
                pacer.account(
                    whole_turn / 1e9,
                    hits=hits,
                    reads=len(reads),
                    attach_seconds=attach_seconds,
                    busy_cores=load.busy_cores(),
                )
            seen.ended = start or time.monotonic_ns()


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
            "built with CONFIG_UPROBE_EVENTS, CONFIG_BPF_EVENTS and CONFIG_PROC_CHILDREN"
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
