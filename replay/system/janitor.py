"""A process that cleans up after us if we are killed, when no `finally` block can.

It reads our orders from a pipe, and acts on those that still stand when the pipe closes. This file
is also that process's program, so it imports nothing from the package.
"""

import contextlib
import functools
import json
import os
import shutil
import signal
import sys
import time
from collections.abc import Iterator

GRACE_SECONDS = 5  # Between asking a process to stop and killing it.


@functools.cache
def _orders_pipe() -> int:
    import subprocess

    reading_end, writing_end = os.pipe()
    # The shell exits at once, so the janitor is not our child and no one has to wait for it.
    detached = ["/bin/sh", "-c", 'exec 3<&0; "$@" <&3 &', "sh"]
    subprocess.run(
        [*detached, sys.executable, "-I", "-S", __file__],
        stdin=reading_end,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
        cwd="/",
        check=True,
    )
    os.close(reading_end)
    return writing_end


def _leave_pipe_to_parent() -> None:
    """A forked copy of us would keep the pipe open after we are gone."""
    if _orders_pipe.cache_info().currsize:
        os.close(_orders_pipe())
        _orders_pipe.cache_clear()


os.register_at_fork(after_in_child=_leave_pipe_to_parent)


def start() -> None:
    """Start the janitor ahead of an order, so that the order itself takes no time."""
    _orders_pipe()


@contextlib.contextmanager
def _standing_order(*order: str | int) -> Iterator[None]:
    def send(stands: bool) -> None:
        with contextlib.suppress(BrokenPipeError):  # Someone has killed the janitor.
            os.write(_orders_pipe(), json.dumps([stands, *order]).encode() + b"\n")

    send(stands=True)
    try:
        yield
    finally:
        send(stands=False)


def ending_group(leader: int, stop: signal.Signals) -> contextlib.AbstractContextManager[None]:
    """If we die in the block, `leader` gets the signal `stop`, and then its group is killed."""
    return _standing_order("group", leader, int(stop))


def removing_folder(path: str) -> contextlib.AbstractContextManager[None]:
    """If we die in the block, the folder is removed."""
    return _standing_order("folder", os.path.abspath(path))


def _is_running(pid: int) -> bool:
    try:
        with open(f"/proc/{pid}/stat", "rb") as status:
            return status.read().rpartition(b") ")[2][:1] != b"Z"
    except OSError:
        return False


def _end_groups(stop_signals: dict[int, int]) -> None:
    for leader, stop in stop_signals.items():
        with contextlib.suppress(OSError):
            os.kill(leader, stop)
    deadline = time.monotonic() + GRACE_SECONDS
    while any(map(_is_running, stop_signals)) and time.monotonic() < deadline:
        time.sleep(0.02)
    for leader in stop_signals:
        with contextlib.suppress(OSError):
            os.killpg(leader, signal.SIGKILL)


def _serve() -> None:
    for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.SIG_IGN)
    standing = set()
    for line in sys.stdin:
        stands, *order = json.loads(line)
        if stands:
            standing.add(tuple(order))
        else:
            standing.discard(tuple(order))
    _end_groups({order[1]: order[2] for order in standing if order[0] == "group"})
    for order in standing:
        if order[0] == "folder":
            shutil.rmtree(order[1], ignore_errors=True)


if __name__ == "__main__":
    _serve()
