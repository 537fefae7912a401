"""Profile a running process, a server or a command."""

import contextlib
import time
from collections import Counter

import psutil

from replay.errors import ReplayError
from replay.jobs.profile import commands, perf, pyspy
from replay.jobs.profile.analysis import Analysis
from replay.jobs.profile.commands import Command
from replay.jobs.profile.result import profile_result
from replay.jobs.profile.share import Shares
from replay.jobs.profile.stacks import Profiler, Recording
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
    broken = trial.recording.samples >= 20 and Shares(Analysis(trial.recording)).whole < 0.8
    return perf.DEEP_STACK if broken else perf.USUAL_STACK


def profile_process(
    pid: int,
    *,
    seconds: float | None = None,
    command: Command = (),
    profiler: Profiler | None = None,
    progress: Progress = silent,
) -> ProfileResult:
    """A process and its children, later ones included, for a time or while `command` runs."""
    command = command and commands.checked(command)
    name = _name_of(pid)
    whose = f"{name} and its child processes"
    seconds = seconds or (None if command else _USUAL_SECONDS)
    if profiler == "py-spy":
        attached = pyspy.attached(pid, whose, children=True)
    else:
        perf.require()
        attached = perf.attached(
            pid,
            whose,
            seconds=seconds,
            stack_bytes=perf.USUAL_STACK if command else _stack_bytes(pid),
            cores=1 if _is_alone(pid) else None,
        )
    progress("profiling", None)
    with contextlib.ExitStack() as client, attached as recorder:
        if command:
            commands.finish(client.enter_context(commands.running(command)), command, seconds)
        else:
            _wait_for_exit(pid, seconds or 0)
    load = f"while {commands.name(command)} ran" if command else f"for {seconds:g} s"
    return profile_result(recorder.recording, "process", f"{name} (process {pid}) {load}")


def profile_server(
    dsn: str, *, seconds: float | None = None, command: Command = (), progress: Progress = silent
) -> ProfileResult:
    """All processes of a server on this machine. `command` is its client, and is not profiled."""
    from replay.postgres.connection import postmaster_pid

    return profile_process(postmaster_pid(dsn), seconds=seconds, command=command, progress=progress)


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
