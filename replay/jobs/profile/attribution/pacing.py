"""Decide when the probes on values may be on, so that they cost the server little."""

import contextlib
import random
import time

import psutil

MOST_HITS_A_TURN = 2500

_BUDGET = 0.005  # Of the server's CPU time, and never of more than one core.
_NEGLIGIBLE_SECONDS = 0.002  # Even an almost idle server can spare this much in all.
_HIT_SECONDS, _READ_SECONDS = 0.8e-6, 1.5e-6  # A hit on a large value costs both.
_SHORTEST_PROFILE_SECONDS = 1
# The reads that are kept grow only with the logarithm of a long profile's length.
_READS_A_SECOND, _FULL_RATE_SECONDS = 20_000, 10
_GLANCE_SECONDS = 0.01
_TURN_SECONDS = (0.03, 0.07)  # Random, so that turns do not fall into step with the workload.


class ServerLoad:
    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._start, self._first_cpu_seconds = time.monotonic(), self._cpu_seconds()
        self._busy_cores, self._next_look = 1.0, 0.5

    def _cpu_seconds(self) -> float:
        total = 0.0
        with contextlib.suppress(psutil.NoSuchProcess):
            server = psutil.Process(self._pid)
            for process in [server, *server.children()]:
                with contextlib.suppress(psutil.NoSuchProcess):
                    times = process.cpu_times()
                    total += times.user + times.system + times.children_user + times.children_system
        return total

    def busy_cores(self) -> float:
        """The mean since the start. Looking at every process costs too, so it is seldom renewed."""
        elapsed = time.monotonic() - self._start
        if elapsed > self._next_look:
            self._busy_cores = (self._cpu_seconds() - self._first_cpu_seconds) / elapsed
            self._next_look = min(2 * elapsed, elapsed + 10)
        return self._busy_cores


class Pacer:
    """Cuts time into turns, and watches each with a chance that is fixed before it starts.

    A watched turn stands for 1 / chance turns. That is unbiased however the load changes.
    """

    def __init__(self, randomness: random.Random) -> None:
        self._random = randomness
        self._credit = randomness.random()
        self._seconds = self._cost_seconds = self._reads = 0.0
        self._started = time.monotonic()
        self.chance = 1.0

    def turn_seconds(self) -> float:
        return self._random.uniform(*_TURN_SECONDS)

    def glance_seconds(self) -> float:
        """How often to look whether a turn has had too many hits. Waking up is not free either."""
        is_calm = self._seconds > _SHORTEST_PROFILE_SECONDS and self.chance == 1
        return max(_TURN_SECONDS) if is_calm else _GLANCE_SECONDS

    def affords(self, seconds: float) -> bool:
        """Whether the time so far pays for this much CPU at once."""
        return seconds <= _BUDGET * max(time.monotonic() - self._started, _SHORTEST_PROFILE_SECONDS)

    def watches_next_turn(self) -> bool:
        self._credit += self.chance
        if self._credit < 1:
            return False
        self._credit -= 1
        return True

    def account(
        self, seconds: float, *, hits: int, reads: int, attach_seconds: float, busy_cores: float
    ) -> None:
        """Learn from a watched turn."""
        self._seconds += seconds / self.chance
        cost_seconds = hits * _HIT_SECONDS + reads * _READ_SECONDS + attach_seconds
        self._cost_seconds += cost_seconds / self.chance
        self._reads += reads / self.chance
        elapsed = max(self._seconds, _SHORTEST_PROFILE_SECONDS)
        affordable_seconds = max(_BUDGET * min(busy_cores, 1) * elapsed, _NEGLIGIBLE_SECONDS)
        affordable_reads = _READS_A_SECOND * min(elapsed, _FULL_RATE_SECONDS)
        self.chance = 1 / max(
            1, self._cost_seconds / affordable_seconds, self._reads / affordable_reads
        )
