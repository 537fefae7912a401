"""Run a task on every arm, in turns and in rounds, and compare what each cost."""

import contextlib
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from replay.jobs.trial.engine.cpu_time import family_cpu_seconds
from replay.jobs.trial.engine.server import Server
from replay.jobs.trial.engine.tasks import Task, Work, growth
from replay.model.intervals import Estimate
from replay.system.progress import Progress, silent

Cost = Literal["cpu_seconds", "latency_seconds", "wal_bytes", "buffers"]

_FEWEST_ROUNDS = 4


class Round(NamedTuple):
    """Totals of one arm in one round."""

    transactions: int
    cpu_seconds: float  # Of all the server's processes.
    latency_seconds: float
    wal_bytes: int | None  # Unknown in recovery.
    buffers: float | None  # Unknown in recovery, and before PostgreSQL 15.
    kernel_calls: dict[str, int]  # By operation; empty without a kernel.


@dataclass(frozen=True)
class Measured:
    """The rounds of one task, by the name of the arm. The first arm is the baseline."""

    task: str
    rounds: dict[str, list[Round]]

    def samples(self, arm: str, cost: Cost) -> list[float]:
        """The cost of a transaction in each round. Empty if it is unknown."""
        totals = [(getattr(each, cost), each.transactions) for each in self.rounds[arm]]
        return [total / transactions for total, transactions in totals if total is not None]

    def mean(self, arm: str, cost: Cost) -> float | None:
        samples = self.samples(arm, cost)
        return float(np.mean(samples)) if samples else None

    def cost(self, arm: str, cost: Cost = "cpu_seconds") -> Estimate:
        """Of the logarithm, so that the interval of a time cannot reach below zero."""
        return Estimate.of(np.log(self.samples(arm, cost)))

    def speedup(self, arm: str, cost: Cost = "cpu_seconds", against: str | None = None) -> Estimate:
        """Of the logarithm of the baseline's cost over this arm's, paired by round."""
        baseline = self.samples(against or next(iter(self.rounds)), cost)
        return Estimate.of(np.log(np.divide(baseline, self.samples(arm, cost))))

    def kernel_calls(self, arm: str) -> dict[str, int]:
        calls = Counter[str]()
        for each in self.rounds[arm]:
            calls.update(each.kernel_calls)
        return dict(calls)


def _one_round(servers: Sequence[Server], task: Task, seed: int) -> dict[str, Round]:
    """The arms take turns forwards and backwards, so that drift hits all of them alike."""
    with contextlib.ExitStack() as stack:
        turns = {s.arm.name: stack.enter_context(task.session(s, seed)) for s in servers}
        wal_before = {server.arm.name: server.wal_position() for server in servers}
        calls_before = {server.arm.name: server.kernel_calls() for server in servers}
        cpu_before = {s.arm.name: family_cpu_seconds(s.cluster.pid) for s in servers}
        done: dict[str, list[Work]] = {name: [] for name in turns}
        for number in range(task.turns):
            for name in reversed(turns) if number % 2 else turns:
                done[name].append(turns[name]())
        totals = {}
        for server in servers:
            name = server.arm.name
            cpu_seconds = family_cpu_seconds(server.cluster.pid) - cpu_before[name]
            calls = server.kernel_calls()
            buffers = [work.buffers for work in done[name] if work.buffers is not None]
            totals[name] = Round(
                transactions=sum(work.transactions for work in done[name]),
                cpu_seconds=cpu_seconds,
                latency_seconds=sum(work.seconds for work in done[name]),
                wal_bytes=growth(wal_before[name], server.wal_position()),
                buffers=sum(buffers) if buffers else None,
                kernel_calls={op: calls[op] - calls_before[name][op] for op in calls},
            )
    return totals


def measure(
    servers: Sequence[Server],
    task: Task,
    rounds: int,
    *,
    seconds: float = float("inf"),
    seed: int = 0,
    progress: Progress = silent,
) -> Measured:
    """After `seconds`, no new round starts once there are enough for an interval.

    Every round has new server processes, since their place in memory alone moves their speed, and
    an interval must cover that.
    """
    start = time.monotonic()
    progress(f"preparing {task.name}", None)
    task.prepare(servers)
    measured = Measured(task.name, {server.arm.name: [] for server in servers})
    for number in range(rounds):
        spent = (time.monotonic() - start) / seconds
        if spent > 1 and number >= _FEWEST_ROUNDS:
            break
        progress(f"timing {task.name}, round {number + 1}", min(max(number / rounds, spent), 1))
        first = number % len(servers)
        for name, totals in _one_round(
            [*servers[first:], *servers[:first]], task, seed + number
        ).items():
            measured.rounds[name].append(totals)
    for server in servers:
        server.halt()
    return measured
