"""Put probes on the processes of one server, and leave nothing of them in the kernel.

The probes are defined in tracefs. Those of the `uprobe` PMU need no definition, but children cannot
inherit them: they would miss new connections, or else slow every process that runs the same file.
A definition does nothing by itself. Only an open descriptor puts a probe into a process.
"""

import contextlib
import fcntl
import os
import re
import resource
import secrets
import struct
import subprocess
from collections.abc import Iterable, Iterator
from pathlib import Path

import psutil

from replay.jobs.profile.attribution import bpf

_PERF_EVENT_OPEN, _FSOPEN, _FSCONFIG, _FSMOUNT = 298, 430, 431, 432
_MOUNT_CLOSE_ON_EXEC, _MOUNT_CREATE = 1, 6
_TRACEPOINT, _INHERIT, _EVENT_CLOSE_ON_EXEC = 2, 2, 8
_EVENT = struct.Struct("IIQQQQQ16x")  # The first version of perf_event_attr.
_EVERY_PROCESS = -1
_MANY_PROCESSES = 40
_SET_PROGRAM = 0x40042408
_OURS = re.compile(r"^p:(replay_(\d+)_\w+/\w+)", re.MULTILINE)
# Its input ends when we do, however we end. The kernel refuses until our descriptors have closed.
_REMOVE_AFTER_US = """
read -r _
for _ in $(seq 100); do
    left=$(grep -o "$2/[a-z_]*" "$1") || exit 0
    for name in $left; do echo "-:$name" >>"$1"; done
    sleep 0.1
done
"""


@contextlib.contextmanager
def tracefs() -> Iterator[Path]:
    """A mount of tracefs that only we can see, whether or not the machine has one."""
    context = bpf.syscall(_FSOPEN, b"tracefs", _MOUNT_CLOSE_ON_EXEC)
    try:
        bpf.syscall(_FSCONFIG, context, _MOUNT_CREATE, 0, 0, 0)
        mount = bpf.syscall(_FSMOUNT, context, _MOUNT_CLOSE_ON_EXEC, 0)
    finally:
        os.close(context)
    try:
        yield Path(f"/proc/self/fd/{mount}")
    finally:
        os.close(mount)


def _open_event(event_id: int, pid: int, flags: int) -> int:
    cpu = 0 if pid == _EVERY_PROCESS else -1  # It must name one, and its program runs on all.
    attributes = _EVENT.pack(_TRACEPOINT, _EVENT.size, event_id, 0, 0, 0, flags)
    return bpf.syscall(_PERF_EVENT_OPEN, attributes, pid, cpu, -1, _EVENT_CLOSE_ON_EXEC)


class Definitions:
    """Our probes in one executable. They last until `cleanup` closes."""

    def __init__(self, cleanup: contextlib.ExitStack, executable: str) -> None:
        self._cleanup = cleanup
        self._executable = executable
        self._root = cleanup.enter_context(tracefs())
        self._list = self._root / "uprobe_events"
        self._group = f"replay_{os.getpid()}_{secrets.token_hex(4)}"
        for name, owner in _OURS.findall(self._list.read_text(errors="replace")):
            if not psutil.pid_exists(int(owner)):
                self._remove(name)
        remover = subprocess.Popen(
            ["/bin/sh", "-c", _REMOVE_AFTER_US, "sh", self._list, self._group],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=[int(self._root.name)],
            start_new_session=True,
        )
        cleanup.enter_context(remover)

    def _order(self, line: str) -> None:
        # Opening the file in any other way would remove everybody's probes.
        descriptor = os.open(self._list, os.O_WRONLY | os.O_APPEND)
        try:
            os.write(descriptor, f"{line}\n".encode())
        finally:
            os.close(descriptor)

    def _remove(self, name: str) -> None:
        with contextlib.suppress(OSError):  # It is in use, or another run was quicker.
            self._order(f"-:{name}")

    def define(self, function: str, file_offset: int, code: bytes) -> int:
        """Define a probe that runs a BPF program. It is in no process yet. Returns its id."""
        name = f"{self._group}/{function}"
        self._order(f"p:{name} {self._executable}:{file_offset:#x}")
        self._cleanup.callback(self._remove, name)
        event_id = int((self._root / "events" / name / "id").read_text())
        program = bpf.load_program(self._cleanup, code)
        # The program serves all events of the probe. This one is on ourselves, so it never fires.
        holder = _open_event(event_id, os.getpid(), 0)
        self._cleanup.callback(os.close, holder)
        fcntl.ioctl(holder, _SET_PROGRAM, program)
        return event_id


def children(pid: int) -> set[int]:
    """Of a process with one thread. Asking psutil would read about every process of the machine."""
    listing = Path(f"/proc/{pid}/task/{pid}/children")
    try:
        # A child that ends during one reading can hide another from it.
        return {int(child) for _ in range(2) for child in listing.read_text().split()}
    except (FileNotFoundError, ProcessLookupError):
        if listing.parent.exists():  # The process is there, so the kernel lacks the list.
            raise
        return set()


def suits_whole_executable(root: int) -> bool:
    """Whether a server has many processes, and no other process runs its executable."""

    def is_stranger(process: psutil.Process) -> bool:
        with contextlib.suppress(OSError, psutil.Error):
            is_same = os.path.samefile(f"/proc/{process.pid}/exe", f"/proc/{root}/exe")
            return is_same and root not in (process.pid, process.ppid())
        return False

    is_large = len(children(root)) > _MANY_PROCESSES
    return is_large and not any(map(is_stranger, psutil.process_iter()))


@contextlib.contextmanager
def attached_to_executable(event_ids: Iterable[int]) -> Iterator[None]:
    """As `attached`, in every process that runs the file.

    The kernel visits all of them for each event, so `attached` takes seconds for 500 sessions.
    """
    with contextlib.ExitStack() as events:
        for event_id in event_ids:
            events.callback(os.close, _open_event(event_id, _EVERY_PROCESS, 0))
        yield


@contextlib.contextmanager
def attached(event_ids: Iterable[int], root: int) -> Iterator[None]:
    """Keep probes in a process and its children, later ones included, while the block runs."""
    with contextlib.ExitStack() as events:
        # Each probe in each process takes a descriptor.
        usual_files, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
        events.callback(resource.setrlimit, resource.RLIMIT_NOFILE, (usual_files, most_files))

        def attach(pid: int) -> None:
            for event_id in event_ids:
                with contextlib.suppress(ProcessLookupError):
                    events.callback(os.close, _open_event(event_id, pid, _INHERIT))

        attach(root)  # First, so that a child is either listed below or inherits the probes.
        for child in children(root):
            attach(child)
        yield
