"""The pyperf script. Its Runner calibrates and spawns workers, in which all kernels take turns.

To pyperf a value is one round of turns. Each worker also saves every kernel's part of each value,
so that kernels are compared on times that were taken milliseconds apart.
"""

import os
import resource
import time
from pathlib import Path

import numpy as np
import pyperf

from replay.cyext import loop
from replay.jobs.bench import handover
from replay.jobs.bench.handover import IDLE, Contest, Heartbeat, WorkerTimes
from replay.jobs.bench.load import LoadGauge
from replay.model.blobs import Array, Entry
from replay.system import processes

_PARTS_APART = 6  # Each worker starts this far after the one before, and times at least as many.


def _timed(entry: Entry, calls: Array, source: Array, target: Array, results: Array) -> float:
    """Elapsed time, but not the time for which another process had the core."""
    before, cpu = resource.getrusage(resource.RUSAGE_THREAD), time.thread_time()
    elapsed = loop.run(entry, calls, source, target, results)
    cpu, after = time.thread_time() - cpu, resource.getrusage(resource.RUSAGE_THREAD)
    only_preempted = after.ru_nivcsw > before.ru_nivcsw and after.ru_nvcsw == before.ru_nvcsw
    return min(elapsed, cpu) if only_preempted else elapsed


class Rounds:
    def __init__(self, folder: Path) -> None:
        contest: Contest = handover.load(folder / "contest")
        self._contest = contest
        self._heartbeat = Heartbeat(folder)
        self._entries = [contestant.kernel.load() for contestant in contest.contestants]
        self._returned = handover.load(folder / "returned")
        number = len(list(folder.glob("times-*")))
        self._random = np.random.default_rng(number)
        self._part = number * _PARTS_APART
        self._group_count = int(contest.groups.max()) + 1
        payloads = [contestant.payload for contestant in contest.contestants]
        largest = max(payload.sizes[part].sum() for payload in payloads for part in contest.parts)
        room = max(c.kernel.capacities(contest.raw.sizes.max()) for c in contest.contestants)
        self._input = np.ones(largest + 1, np.uint8)
        self._output = np.ones(room, np.uint8)
        self._seconds: list[Array] = []
        self._raw_bytes: list[Array] = []
        self._gauge = LoadGauge()

    def _pass(self, index: int, part: slice, seconds: Array) -> None:
        contest, contestant = self._contest, self._contest.contestants[index]
        # Every kernel finds its input at the same address, and just as warm.
        source = contestant.payload.read(part, into=self._input)
        active = source.sizes > 0
        calls = source.jobs(contestant.kernel.capacities(contest.raw.sizes[part]))[active]
        edges = contest.groups[part][active].searchsorted(np.arange(self._group_count + 1))
        results = np.empty(len(calls), np.int64)
        self._heartbeat.enter(index)
        for group in np.flatnonzero(np.diff(edges)):
            span = slice(edges[group], edges[group + 1])
            seconds[group] += _timed(
                self._entries[index], calls[span], self._input, self._output, results[span]
            )
        if not np.array_equal(results, self._returned[index][part][active]):
            raise SystemExit(handover.UNSTEADY)
        self._heartbeat.enter(IDLE)

    def time(self, loops: int) -> float:
        contest = self._contest
        seconds = np.zeros((len(contest.contestants), self._group_count))
        raw_bytes = np.zeros(self._group_count)
        for _ in range(loops):
            order = self._random.permutation(len(contest.contestants))
            for turn in (order, order[::-1]):  # There and back, which cancels a steady drift.
                self._part = (self._part + 1) % len(contest.parts)
                part = contest.parts[self._part]
                sizes = contest.raw.sizes[part]
                raw_bytes += np.bincount(contest.groups[part], sizes, self._group_count)
                for index in turn:
                    self._pass(index, part, seconds[index])
        self._seconds.append(seconds)
        self._raw_bytes.append(raw_bytes)
        return float(seconds.sum())

    def times(self) -> WorkerTimes:
        seconds, raw_bytes = np.array(self._seconds), np.array(self._raw_bytes)
        return WorkerTimes(seconds, raw_bytes, self._gauge.was_disturbed())


def main() -> None:
    processes.forbid_core_files()
    runner = pyperf.Runner(
        program_args=("-P", "-m", "replay.jobs.bench.worker"),
        add_cmdline_args=lambda command, arguments: command.append(str(arguments.folder)),
        metadata={"worker": os.getpid()},
    )
    runner.argparser.add_argument("folder", type=Path)
    arguments = runner.parse_args()
    if not arguments.worker:
        runner.bench_time_func("round", None)
        return
    rounds = Rounds(arguments.folder)
    runner.bench_time_func("round", rounds.time)
    handover.save(rounds.times(), arguments.folder / f"times-{os.getpid()}")


if __name__ == "__main__":
    main()
