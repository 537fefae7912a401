"""Profile a running process, a server or a command."""

import contextlib
import time
from collections import Counter
from collections.abc import Iterator

import psutil

from replay.errors import ReplayError
from replay.jobs.profile import commands, perf, pyspy
from replay.jobs.profile.analysis import Analysis
from replay.jobs.profile.commands import Command
from replay.jobs.profile.result import profile_result
from replay.jobs.profile.share import Shares
from replay.jobs.profile.stacks import Profiler, Recording
from replay.jobs.profile.symbols import SERVER_BINARIES
from replay.results.profile import ProfileResult
from replay.system.progress import Progress, silent

_USUAL_SECONDS = 10
_TRIAL_SECONDS = 0.3
_LONGEST_PROCESS_NAME = 15  # Past this, psutil goes on with the command line.


def _name_of(pid: int) -> str:
    try:
        return str(psutil.Process(pid).name())[:_LONGEST_PROCESS_NAME]
    except psutil.Error as error:
        raise ReplayError(f"no process {pid} is running") from error


def _whose(pid: int) -> str:
    return f"{_name_of(pid)} and its child processes"


def _is_server(pid: int) -> bool:
    return _name_of(pid) in SERVER_BINARIES


def _highest_hertz(pid: int) -> int:
    return perf.GENTLE_HERTZ if _is_server(pid) else perf.HIGHEST_HERTZ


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
    with perf.attached(pid, "", highest_hertz=_highest_hertz(pid)) as trial:
        _wait_for_exit(pid, _TRIAL_SECONDS)
    broken = trial.recording.samples >= 20 and Shares(Analysis(trial.recording)).whole < 0.8
    return perf.DEEP_STACK if broken else perf.USUAL_STACK


class Profiling:
    """Stands for a profile while its block runs. `result` is there once the block has ended."""

    result: ProfileResult


@contextlib.contextmanager
def _with_py_spy(pid: int, workload: str) -> Iterator[Profiling]:
    profiling = Profiling()
    with pyspy.attached(pid, _whose(pid), children=True) as recorder:
        yield profiling
    profiling.result = profile_result(recorder.recording, "process", workload)


@contextlib.contextmanager
def _with_perf(
    pid: int,
    dsn: str | None,
    seconds: float | None,
    stack_bytes: int,
    workload: str,
    highest_hertz: int,
) -> Iterator[Profiling]:
    profiling = Profiling()
    attached = perf.attached(
        pid,
        _whose(pid),
        seconds=seconds,
        stack_bytes=stack_bytes,
        cores=1 if _is_alone(pid) else None,
        highest_hertz=highest_hertz,
    )
    if not _is_server(pid):
        with attached as recorder:
            yield profiling
        profiling.result = profile_result(recorder.recording, "process", workload)
        return
    from replay.jobs.profile.attribution.run import Attributor

    with contextlib.ExitStack() as probes:
        attributor = Attributor(probes, pid, dsn)
        with attached as recorder, attributor.watching():
            yield profiling
        profiling.result = attributor.result(recorder.recording, workload)


def _profile(
    pid: int,
    dsn: str | None,
    seconds: float | None,
    command: Command,
    profiler: Profiler | None,
    progress: Progress,
) -> ProfileResult:
    command = command and commands.checked(command)
    seconds = seconds or (None if command else _USUAL_SECONDS)
    load = f"while {commands.name(command)} ran" if command else f"for {seconds:g} s"
    workload = f"{_name_of(pid)} (process {pid}) {load}"
    if profiler == "py-spy":
        attached = _with_py_spy(pid, workload)
    else:
        perf.require()
        stack_bytes = perf.USUAL_STACK if command else _stack_bytes(pid)
        attached = _with_perf(pid, dsn, seconds, stack_bytes, workload, _highest_hertz(pid))
    progress("profiling", None)
    with contextlib.ExitStack() as client, attached as profiling:
        if command:
            commands.finish(client.enter_context(commands.running(command)), command, seconds)
        else:
            _wait_for_exit(pid, seconds or 0)
    return profiling.result


def profile_process(
    pid: int,
    *,
    seconds: float | None = None,
    command: Command = (),
    profiler: Profiler | None = None,
    progress: Progress = silent,
) -> ProfileResult:
    """A process and its children, later ones included, for a time or while `command` runs."""
    return _profile(pid, None, seconds, command, profiler, progress)


def profile_server(
    dsn: str, *, seconds: float | None = None, command: Command = (), progress: Progress = silent
) -> ProfileResult:
    """All processes of a server on this machine, by query and by table where probes are allowed.

    `command` is the server's client, and is not profiled.
    """
    from replay.postgres.connection import postmaster_pid

    return _profile(postmaster_pid(dsn), dsn, seconds, command, "perf", progress)


def profiling_server(
    dsn: str,
    *,
    seconds: float | None = None,
    workload: str = "the server",
    highest_hertz: int = perf.HIGHEST_HERTZ,
) -> contextlib.AbstractContextManager[Profiling]:
    """As `profile_server`, while a block runs that is expected to take about `seconds`.

    It is for our own clusters, so by default it samples as often as a short block needs.
    """
    from replay.postgres.connection import postmaster_pid

    perf.require()
    return _with_perf(postmaster_pid(dsn), dsn, seconds, perf.USUAL_STACK, workload, highest_hertz)


def _command_workload(program: str, recording: Recording) -> str:
    """A command may be only a wrapper, so its busiest process is named too."""
    weights = Counter[str]()
    for stack, weight in recording.weights.items():
        weights[stack.process] += weight
    busiest = max(weights, key=weights.__getitem__, default="")
    return program if program.startswith(busiest) else f"{busiest}, started by {program}"


def profile_command(
    command: Command, *, seconds: float | None = None, profiler: Profiler | None = None
) -> ProfileResult:
    """A command and its children, to its end or for `seconds`."""
    command = commands.checked(command)
    program = commands.name(command)
    whose = f"{program} and its child processes"
    if profiler == "py-spy":
        return profile_result(pyspy.launched(command, whose, seconds), "command", program)
    perf.require()
    with (
        commands.running(command, held=True) as child,
        perf.attached(child.pid, whose, seconds=seconds) as recorder,
    ):
        assert child.stdin
        child.stdin.close()
        started = time.monotonic()
        commands.finish(child, command, seconds)
        if seconds:  # A command such as `pg_ctl start` ends, and leaves its server running.
            recorder.linger(started + seconds - time.monotonic())
    recording = recorder.recording
    return profile_result(recording, "command", _command_workload(program, recording))
