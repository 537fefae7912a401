"""Decide when the probes on values may be on, so that they cost the server little."""

import random

_BUDGET = 0.01  # Of the server's CPU time, and never of more than one core.
_IDLEST = 0.02  # An idle server counts as this many busy cores.
_HIT_SECONDS = 1e-6
_SHORTEST_PROFILE_SECONDS = 1
# The reads that are kept grow only with the logarithm of a long profile's length.
_READS_A_SECOND, _FULL_RATE_SECONDS = 20_000, 10
_TURN_SECONDS = (0.03, 0.07)  # Random, so that turns do not fall into step with the workload.


class Pacer:
    """Cuts time into turns, and watches each with a chance that is fixed before it starts.

    A watched turn stands for 1 / chance turns. That is unbiased however the load changes.
    """

    def __init__(self, randomness: random.Random) -> None:
        self._random = randomness
        self._credit = randomness.random()
        self._seconds = self._cost_seconds = self._reads = 0.0
        self.chance = 1.0

    def turn_seconds(self) -> float:
        return self._random.uniform(*_TURN_SECONDS)

    def watches_next_turn(self) -> bool:
        self._credit += self.chance
        if self._credit < 1:
            return False
        self._credit -= 1
        return True

    def account(
        self, seconds: float, *, hits: int, reads: int, attach_seconds: float, busy_cores: float
    ) -> None:
        """Learn from a watched turn. `busy_cores` is the server's mean load since the start."""
        self._seconds += seconds / self.chance
        self._cost_seconds += (hits * _HIT_SECONDS + attach_seconds) / self.chance
        self._reads += reads / self.chance
        elapsed = max(self._seconds, _SHORTEST_PROFILE_SECONDS)
        affordable_seconds = _BUDGET * min(max(busy_cores, _IDLEST), 1) * elapsed
        affordable_reads = _READS_A_SECOND * min(elapsed, _FULL_RATE_SECONDS)
        self.chance = 1 / max(
            1, self._cost_seconds / affordable_seconds, self._reads / affordable_reads
        )
