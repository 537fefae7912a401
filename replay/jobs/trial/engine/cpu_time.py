"""The CPU time of a whole server, to the microsecond."""

import contextlib
import os
import signal
import time

import psutil

from replay.errors import ReplayError


def _cpu_clock(pid: int) -> int:
    """What clock_getcpuclockid(3) returns on Linux. Python does not offer that function."""
    return ~pid << 3 | 2


def family_cpu_seconds(pid: int) -> float:
    """Of a child of ours, with its own children, both those that run and those that have ended.

    /proc rounds to clock ticks, but wait4 is exact, also for a process that is only stopped. While
    it is stopped, it cannot collect a child, so none is missed or counted twice.
    """
    try:
        while True:
            os.kill(pid, signal.SIGSTOP)
            # With WCONTINUED, a SIGCONT from elsewhere cannot leave us waiting for ever.
            _, status, usage = os.wait4(pid, os.WUNTRACED | os.WCONTINUED)
            if os.WIFSTOPPED(status):
                break
        children = psutil.Process(pid).children()
        running = sum(time.clock_gettime(_cpu_clock(child.pid)) for child in children)
        return usage.ru_utime + usage.ru_stime + running
    except ProcessLookupError as error:
        raise ReplayError("the throw-away server ended while it was measured") from error
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGCONT)
