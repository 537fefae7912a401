"""Profile a replay, a running server or a command, or read what was recorded elsewhere."""

import codecs
import contextlib
import io
import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import psutil

from replay.errors import InputError, KernelError, ReplayError, UnavailableError
from replay.jobs.profile import formats, perf, pyspy
from replay.jobs.profile.result import ProfileResult, profile_result
from replay.jobs.profile.share import Analysis
from replay.jobs.profile.symbols import DECOMPRESSION, Codec
from replay.sources.streams import Source
from replay.system import processes
from replay.system.files import StrPath, scratch_folder
from replay.system.progress import Progress, silent

if TYPE_CHECKING:
    from replay.trace.reading import Paths, Reading
    from replay.trace.trace import Trace

Profiler = Literal["perf", "py-spy"]

_REPLAY_SECONDS = {"perf": 5, "py-spy": 10}  # py-spy takes fewer samples a second.
_SERVER_SECONDS = 10
_REPLAY_BYTES = 64 << 20
_TRIAL_SECONDS = 0.3


def _perf_or_else_py_spy(profiler: Profiler | None, notes: list[str]) -> Profiler:
    try:
        if profiler != "py-spy":
            perf.require()
    except UnavailableError as error:
        if profiler:
            raise
        notes.append(f"Profiled with py-spy, because {error}.")
        return "py-spy"
    return profiler or "perf"


def profile_replay(
    source: "Paths | Trace",
    kernel: str | None = None,
    *,
    reading: "Reading | None" = None,
    seconds: float | None = None,
    profiler: Profiler | None = None,
    pg: StrPath | None = None,
    progress: Progress = silent,
) -> ProfileResult:
    """The replay of `source` through one kernel, by default PostgreSQL's own."""
    from replay.jobs.bench import job, sample, timing
    from replay.kernels import registry
    from replay.trace.reading import Reading

    lineup = registry.line_up([kernel or "memcpy"], "decompress", pg)
    chosen = lineup.kernels[-1 if kernel else 0]
    if chosen.codec == "none":
        raise ReplayError("memcpy is no codec, so a profile would show no decompression")
    notes = [] if kernel else lineup.notes
    profiler = _perf_or_else_py_spy(profiler, notes)
    taken = sample.take(source, reading or Reading(), "decompress", progress, budget=_REPLAY_BYTES)
    for failure in timing.measure(taken.workload, [chosen], None, progress=progress).failures:
        raise KernelError(f"{failure.kernel} {failure.problem}, on {failure.unit}")
    whose = f"the replay through {chosen.name} (not of a server)"
    seconds = seconds or _REPLAY_SECONDS[profiler]
    progress(f"profiling with {profiler}", None)
    with scratch_folder() as folder:
        job.save(taken.replay(chosen, folder), folder / "replay")
        command = [
            *processes.python_module("replay.jobs.profile.player"),
            str(folder / "replay"),
            str(seconds),
        ]
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with processes.child(
            command, env=os.environ | processes.ONE_BLAS_THREAD, **pipes
        ) as player:

            def answer() -> str:
                assert player.stdout
                if not (line := player.stdout.readline()):
                    raise ReplayError(f"the replay {processes.describe_exit(player.wait())}")
                return str(line)

            answer()
            with (
                pyspy.attached(player.pid, whose)
                if profiler == "py-spy"
                else perf.attached(player.pid, whose, seconds=seconds, cores=1)
            ) as recording:
                print(file=player.stdin, flush=True)
                stages = json.loads(answer())
    recording.notes += [*notes, *taken.notes]
    own_library = chosen.codec == "pglz" and chosen.library
    known = {Path(chosen.library).name: Codec("pglz", DECOMPRESSION)} if own_library else {}
    return profile_result(recording, "replay", known, stages=stages, digest=taken.digest)


def _as_words(command: Sequence[StrPath]) -> Sequence[StrPath]:
    return shlex.split(command) if isinstance(command, str) else command


@contextlib.contextmanager
def _running(
    command: Sequence[StrPath], *, held: bool = False
) -> Iterator[subprocess.Popen[bytes]]:
    if not shutil.which(command[0]):
        raise ReplayError(f"cannot run {command[0]}: no such program")
    start = processes.held(command) if held else command
    # Its output goes to stderr, so that stdout stays one document.
    options: dict[str, Any] = {
        "stdin": subprocess.PIPE if held else subprocess.DEVNULL,
        "stdout": sys.__stderr__,
    }
    with processes.child(start, stop=signal.SIGTERM, **options) as child:
        yield child


def _finish(child: subprocess.Popen[bytes], name: StrPath, seconds: float | None) -> None:
    with contextlib.suppress(subprocess.TimeoutExpired):
        if child.wait(seconds):
            raise ReplayError(f"{name} {processes.describe_exit(child.returncode)}")


def _name_of(pid: int) -> str:
    try:
        return str(psutil.Process(pid).name())
    except psutil.Error as error:
        raise ReplayError(f"no process {pid} is running") from error


def _is_alone(pid: int) -> bool:
    """As a backend is: one thread and no children."""
    with contextlib.suppress(psutil.Error):
        process = psutil.Process(pid)
        return process.num_threads() == 1 and not process.children()
    return False


def _wait_for_exit(pid: int, seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while (left := deadline - time.monotonic()) > 0 and psutil.pid_exists(pid):
        time.sleep(min(left, 0.1))


def _stack_bytes(pid: int) -> int:
    """A trial recording shows whether the usual copy of the stack reaches its root."""
    with perf.attached(pid, "") as trial:
        _wait_for_exit(pid, _TRIAL_SECONDS)
    broken = trial.samples >= 20 and Analysis(trial).summary()["whole_stacks"] < 0.8
    return perf.DEEP_STACK if broken else perf.USUAL_STACK


def profile_process(
    pid: int,
    *,
    seconds: float | None = None,
    command: Sequence[StrPath] = (),
    profiler: Profiler | None = None,
    progress: Progress = silent,
) -> ProfileResult:
    """A process and its children, later ones included, for a time or while `command` runs."""
    command = _as_words(command)
    whose = f"{_name_of(pid)} and its child processes"
    seconds = seconds or (None if command else _SERVER_SECONDS)
    if profiler == "py-spy":
        recorder = pyspy.attached(pid, whose, children=True)
    else:
        perf.require()
        stack_bytes = perf.USUAL_STACK if command else _stack_bytes(pid)
        recorder = perf.attached(
            pid,
            whose,
            seconds=seconds,
            stack_bytes=stack_bytes,
            cores=1 if _is_alone(pid) else None,
        )
    progress("profiling", None)
    with contextlib.ExitStack() as client, recorder as recording:
        if command:
            _finish(client.enter_context(_running(command)), command[0], seconds)
        else:
            _wait_for_exit(pid, seconds or 0)
    return profile_result(recording, "process")


def profile_server(
    dsn: str,
    *,
    seconds: float | None = None,
    command: Sequence[StrPath] = (),
    progress: Progress = silent,
) -> ProfileResult:
    """All processes of a server on this machine. `command` is its client, and is not profiled."""
    from replay.postgres.connection import postmaster_pid

    return profile_process(postmaster_pid(dsn), seconds=seconds, command=command, progress=progress)


def profile_command(
    command: Sequence[StrPath], *, seconds: float | None = None, profiler: Profiler | None = None
) -> ProfileResult:
    """A command and its children, to its end or for `seconds`."""
    command = _as_words(command)
    whose = f"{os.path.basename(command[0])} and its child processes"
    if profiler == "py-spy":
        return profile_result(pyspy.launched(command, whose, seconds), "command")
    perf.require()
    with (
        _running(command, held=True) as child,
        perf.attached(child.pid, whose, seconds=seconds) as recording,
    ):
        assert child.stdin
        child.stdin.close()
        _finish(child, command[0], seconds)
    return profile_result(recording, "command")


def _text(source: Source) -> Iterator[str]:
    blocks = source.blocks(1 << 20)
    wide = source.read(0, 2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    decoder = codecs.getincrementaldecoder("utf-16" if wide else "utf-8-sig")("replace")
    return map(io.IncrementalNewlineDecoder(decoder, translate=True).decode, blocks)


def profile_file(path: StrPath) -> ProfileResult:
    """perf.data, `perf script` text, folded stacks, or what py-spy wrote; plain or compressed."""
    if not Path(path).is_file():
        raise InputError(f"{path}: no such file")
    source = Source(Path(path), str(path))
    head = source.read(0, 4096)
    if b"\0" in head and not head.startswith(perf.MAGIC):
        source = Source(Path(path), str(path), packed=True)
    try:
        if source.read(0, len(perf.MAGIC)) != perf.MAGIC:
            return profile_result(formats.any_text(_text(source), source.label), "file")
        with scratch_folder() as folder:
            data = folder / "data" if source.packed else source.path
            if source.packed:
                with data.open("wb") as copy:
                    copy.writelines(source.blocks(1 << 20))
            return profile_result(
                perf.read(data, source.label, "all processes in the file"), "file"
            )
    except EOFError as error:
        raise InputError(f"{path}: the compressed file is cut short") from error
