"""Record with perf. A perf.data holds copies of stack memory, so none outlives its reading."""

import codecs
import contextlib
import functools
import os
import re
import select
import shutil
import signal
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

from replay.errors import InputError, ReplayError, UnavailableError
from replay.jobs.profile import perf_data, perf_script
from replay.jobs.profile.stacks import Recorder, Recording
from replay.system import processes
from replay.system.files import StrPath, scratch_folder

USUAL_STACK = 32768  # lz4 compresses with 16 KiB of state on the stack, and WAL adds a page.
DEEP_STACK = 65528  # The most that the kernel copies.
_HERTZ = 997  # Odd rates, so that samples do not fall into step with a loop.
HIGHEST_HERTZ = 4999
GENTLE_HERTZ = 307  # For a user's server. A sample costs up to 60 us in a virtual machine.
_LOWEST_HERTZ = 11
_SAMPLES_A_CORE = (2_000, 20_000)
_LARGEST_FILE = 2 << 30  # Each sample holds a copy of the stack.
# What perf_event_paranoid 2 allows. perf's own retry still asks for the kernel's call chains.
_USER_MODE_ONLY = ("--user-callchains",)
_BOUNDED = (f"--max-size={_LARGEST_FILE}B",)
_UNKNOWN_OPTION = re.compile(r"(?i)(unknown|unrecognized) (option|switch)|usage: perf record")
_ATTACH_SECONDS = 60
_ATTACH_TRIES = 5


@functools.cache
def _unwinds_dwarf() -> bool:
    try:
        options = processes.run(["perf", "version", "--build-options"])
    except ReplayError:
        return False  # The recording that follows will say what is wrong with this perf.
    return any("unwind" in line and "[ on" in line for line in options.splitlines())


def _unwinding(stack_bytes: int) -> str:
    # Frame pointers lose the caller of memmove, and liblz4 and many builds have none.
    return f"dwarf,{stack_bytes}" if _unwinds_dwarf() else "fp"


def rate(seconds: float, cores: int, stack_bytes: int, highest: int = HIGHEST_HERTZ) -> int:
    """Samples a second: enough of them in a short recording, and a bounded file in a long one."""
    fewest, most = _SAMPLES_A_CORE
    most = min(most, _LARGEST_FILE // stack_bytes // cores)
    hertz = min(max(_HERTZ, fewest / seconds), most / seconds, highest)
    odd_hertz = (int(hertz) - 1) | 1
    return max(odd_hertz, _LOWEST_HERTZ)


def _record_command(data: Path, stack_bytes: int, hertz: int) -> list[StrPath]:
    # Not cycles: a VM accepts that event in silence and has no counter for it.
    command: list[StrPath] = ["perf", "record", "-e", "cpu-clock", "-F", str(hertz), "-o", data]
    command.append("--clockid=monotonic")
    if os.geteuid() == 0:  # Others may not lock this much memory.
        command += ["--mmap-pages", "8M"]
    return [*command, "--call-graph", _unwinding(stack_bytes), "--no-buildid", "--no-buildid-cache"]


def _remedy(said: str) -> str:
    if _UNKNOWN_OPTION.search(said):
        return (
            "this perf is too old, as it lacks `perf record --control`. Install perf 5.9 or later, "
            "or record with `perf record --call-graph dwarf` and give the file to --from"
        )
    paranoia = Path("/proc/sys/kernel/perf_event_paranoid")
    level = paranoia.read_text().strip() if paranoia.exists() else "missing"
    return (
        f"perf cannot record ({' '.join(said.split())[:200]}). Run as root, or as the processes' "
        f"owner after `sysctl kernel.perf_event_paranoid=1` (now {level}); a container also needs "
        "CAP_PERFMON"
    )


@functools.cache
def require() -> tuple[str, ...]:
    """The options with which a real recording works, since perf can be there and be denied."""
    if not shutil.which("perf"):
        raise UnavailableError(
            "perf is missing; install linux-perf (Debian) or linux-tools-$(uname -r) (Ubuntu)"
        )
    with scratch_folder() as folder:
        command, log = _record_command(folder / "data", USUAL_STACK, _HERTZ), folder / "log"
        for options in (_BOUNDED, (*_BOUNDED, *_USER_MODE_ONLY)):
            with contextlib.ExitStack() as cleanup:
                perf, _, _ = _start([*command, *options], ["--", "true"], log, cleanup)
                if perf.wait() == 0:
                    return options
        raise UnavailableError(_remedy(log.read_text(errors="replace")))


def read(data: Path, label: str, whose: str, *, timed: bool = False) -> Recording:
    """`timed` fills the recording's timeline."""
    fields = "comm,pid,tid,period,event,ip,sym,dso" + (",time" if timed else "")
    with scratch_folder() as folder, (folder / "log").open("w+", errors="replace") as log:
        command: list[StrPath] = ["perf", "script", "--force", "--no-inline", "--ns", "-F", fields]
        command += ["-i", perf_data.without_stale_mappings(data.absolute(), folder)]
        with processes.child(command, stdout=subprocess.PIPE, stderr=log, pipesize=1 << 20) as perf:
            assert perf.stdout
            blocks = iter(functools.partial(perf.stdout.read, 1 << 17), b"")
            chunks = codecs.iterdecode(blocks, "utf-8", "backslashreplace")
            recording = perf_script.read(chunks, label, whose, timed=timed)
            perf.wait()
        log.seek(0)
        said = processes.last_lines(log.read())
    if perf.returncode or (not recording.samples and "data size field is 0" in said):
        raise InputError(f"{label}: perf cannot read it: {said}")
    if "lost" in said.lower():
        recording.notes.append("perf lost some samples, because they came faster than it wrote.")
    return recording


def _family(pid: int) -> str:
    try:
        root = psutil.Process(pid)
        members = [root, *root.children(recursive=True)]
    except psutil.Error as error:
        raise ReplayError(f"no process {pid} is running") from error
    return ",".join(str(member.pid) for member in members if member.pid != os.getpid())


def _start(
    command: list[StrPath], target: list[str], log: Path, cleanup: contextlib.ExitStack
) -> tuple[subprocess.Popen[bytes], int, int]:
    """perf, and the descriptors for orders to it and for its answers."""
    control, orders, answers, acknowledge = pipes = [*os.pipe(), *os.pipe()]
    for end in pipes:
        cleanup.callback(os.close, end)
    command = [*command, f"--control=fd:{control},{acknowledge}", *target]
    with log.open("wb") as said:
        perf = cleanup.enter_context(
            processes.child(command, stdout=said, stderr=said, pass_fds=(control, acknowledge))
        )
    return perf, orders, answers


def _attach(
    command: list[StrPath], pid: int, log: Path, cleanup: contextlib.ExitStack
) -> subprocess.Popen[bytes] | None:
    """Start perf switched off, and return once it says that it is switched on."""
    perf, orders, answers = _start(command, ["-p", _family(pid), "-D", "-1"], log, cleanup)
    os.write(orders, b"enable\n")
    deadline = time.monotonic() + _ATTACH_SECONDS
    while perf.poll() is None and time.monotonic() < deadline:
        if select.select([answers], [], [], 0.02)[0]:
            return perf
    return None


@contextlib.contextmanager
def attached(
    pid: int,
    whose: str,
    *,
    seconds: float | None = None,
    stack_bytes: int = USUAL_STACK,
    cores: int | None = None,
    highest_hertz: int = HIGHEST_HERTZ,
) -> Iterator[Recorder]:
    """Records a process and its children, later ones included, while the block runs.

    The rate of samples follows `seconds` and the `cores` that may be busy, where these are known.
    """
    hertz = rate(seconds or 10, cores or os.cpu_count() or 1, stack_bytes, highest_hertz)
    with scratch_folder() as folder, contextlib.ExitStack() as cleanup:
        data, log = folder / "data", folder / "log"
        command = [*_record_command(data, stack_bytes, hertz), *require()]
        # A child that ends just as perf starts makes it fail.
        tries = (_attach(command, pid, log, cleanup) for _ in range(_ATTACH_TRIES))
        perf = next(filter(None, tries), None)
        if not perf:
            raise UnavailableError(_remedy(log.read_text(errors="replace")))
        recorder = Recorder(perf)
        yield recorder
        perf.send_signal(signal.SIGINT)
        if perf.wait() not in (0, -signal.SIGINT):
            said = processes.last_lines(log.read_text(errors="replace"))
            raise ReplayError(f"perf stopped recording: {said}")
        recording = recorder.recording = read(data, "the recording", whose, timed=True)
        if "size limit" in log.read_text(errors="replace"):
            recording.notes.append(
                f"Only the start was recorded, since perf stops at {_LARGEST_FILE >> 30} GiB; "
                "--duration spreads the samples over that time."
            )
        recording.unwinding = _unwinding(stack_bytes)
