"""Record with py-spy, native frames included."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import sysconfig
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from replay.errors import ReplayError, UnavailableError
from replay.jobs.profile import folded
from replay.jobs.profile.stacks import Recorder, Recording
from replay.system import processes
from replay.system.files import StrPath, scratch_folder

# py-spy pauses the process for each sample. At higher rates, samples queue up behind the pauses,
# and pile up where a stack is slow to unwind: 499 read a share up to 6 points low.
_HERTZ = 199
# py-spy exits 0 whatever its child does, so a shell writes the status down. A launcher in Python
# would be sampled too.
_LAUNCHER = ("/bin/sh", "-c", '"$@"; echo $? > "$0"')


def _record_command(output: Path) -> list[StrPath]:
    beside_python = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", "")])
    if not (program := shutil.which("py-spy", path=beside_python)):
        raise UnavailableError("py-spy is missing; install it with `pip install py-spy`")
    # Not --gil, which would drop the kernels: they run without it.
    return [program, "record", "--native", "--format", "raw", "--rate", str(_HERTZ), "-o", output]


def _failure(said: str) -> UnavailableError:
    return UnavailableError(
        f"py-spy cannot record ({' '.join(said.split())[:200]}). It needs ptrace: "
        "kernel.yama.ptrace_scope at most 1, and SYS_PTRACE in a container"
    )


def _read(output: Path, said: str, whose: str) -> Recording:
    if not output.exists():
        raise _failure(said)
    recording = replace(
        folded.read([output.read_text(errors="backslashreplace")], "py-spy's output"),
        profiler="py-spy",
        denominator=f"the running time of {whose}",
        unwinding="native",
    )
    errors = re.search(r"Errors: (\d+)", said)
    if errors and int(errors[1]) > 0.02 * recording.samples:
        recording.notes.append(
            f"py-spy could not unwind {errors[1]} more samples, which are left out."
        )
    return recording


@contextlib.contextmanager
def attached(pid: int, whose: str, *, children: bool = False) -> Iterator[Recorder]:
    """Records a Python process while the block runs."""
    with scratch_folder() as folder, (folder / "log").open("w+", errors="replace") as log:
        command = [*_record_command(folder / "stacks"), "--pid", str(pid)]
        if children:
            command.append("--subprocesses")
        with processes.child(command, stdout=subprocess.PIPE, stderr=log, text=True) as spy:
            assert spy.stdout
            if not any("Sampling" in line for line in spy.stdout):
                spy.wait()
                raise _failure((folder / "log").read_text(errors="replace"))
            recorder = Recorder(spy)
            yield recorder
            spy.send_signal(signal.SIGINT)
            said = spy.stdout.read()
        said += (folder / "log").read_text(errors="replace")
        recorder.recording = _read(folder / "stacks", said, whose)


def launched(command: Sequence[StrPath], whose: str, seconds: float | None) -> Recording:
    with scratch_folder() as folder:
        status = folder / "status"
        launcher = [*_LAUNCHER, status, *command]
        spying = [*_record_command(folder / "stacks"), "--subprocesses", "--", *launcher]
        with processes.child(spying, stdout=processes.STDERR) as spy:
            with contextlib.suppress(subprocess.TimeoutExpired):
                spy.wait(seconds)
            stopped = spy.poll() is None
            spy.send_signal(signal.SIGINT)
            spy.wait()
        code = status.read_text().strip() if status.exists() else ""
        if code not in ("", "0"):
            name = processes.program_name(command[0])
            raise ReplayError(f"{name} {processes.describe_exit(int(code))}")
        if not code and not stopped:
            raise _failure("see its message above")
        return _read(folder / "stacks", "", whose)
