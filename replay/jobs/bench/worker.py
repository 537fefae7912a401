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
from replay.jobs.bench import job as jobs
from replay.model.blobs import Array, Blobs, Entry, starts
from replay.system import processes


def _timed(entry: Entry, calls: Array, source: Array, target: Array, results: Array) -> float:
    """Elapsed time, but not the time for which another process had the core."""
    before, cpu = resource.getrusage(resource.RUSAGE_THREAD), time.thread_time()
    elapsed = loop.run(entry, calls, source, target, results)
    cpu, after = time.thread_time() - cpu, resource.getrusage(resource.RUSAGE_THREAD)
    only_preempted = after.ru_nivcsw > before.ru_nivcsw and after.ru_nvcsw == before.ru_nvcsw
    return min(elapsed, cpu) if only_preempted else elapsed


class Rounds:
    def __init__(self, folder: Path) -> None:
        self._job: jobs.Job = jobs.load(folder / "job")
        self._heartbeat = jobs.Heartbeat(folder)
        self._entries = [contestant.kernel.load() for contestant in self._job.contestants]
        self._sources = [contestant.payload.mapped() for contestant in self._job.contestants]
        self._returned = jobs.load(folder / "returned")
        number = len(list(folder.glob("times-*")))
        self._random = np.random.default_rng(number)
        self._part = number * jobs.PARTS_A_WORKER
        self._group_count = int(self._job.groups.max()) + 1
        raw_sizes = self._job.raw.sizes
        largest = max(s.sizes[part].sum() for s in self._sources for part in self._job.parts)
        room = max(c.kernel.capacities(raw_sizes.max()) for c in self._job.contestants)
        self._input = np.ones(largest + 1, np.uint8)
        self._output = np.ones(room, np.uint8)
        # For each value: seconds by kernel and group, and raw bytes by group.
        self.values: list[tuple[Array, Array]] = []

    def _pass(self, index: int, part: slice, seconds: Array) -> None:
        source = self._sources[index].select(part)
        first, size = source.offsets[0], source.sizes.sum()
        # Every kernel finds its input at the same address, and just as warm.
        self._input[:size] = source.data[first : first + size]
        capacities = self._job.contestants[index].kernel.capacities(self._job.raw.sizes[part])
        active = source.sizes > 0
        calls = Blobs(self._input, starts(source.sizes), source.sizes).jobs(capacities)[active]
        edges = self._job.groups[part][active].searchsorted(np.arange(self._group_count + 1))
        results = np.empty(len(calls), np.int64)
        self._heartbeat.enter(index)
        for group in np.flatnonzero(np.diff(edges)):
            span = slice(edges[group], edges[group + 1])
            seconds[group] += _timed(
                self._entries[index], calls[span], self._input, self._output, results[span]
            )
        if not np.array_equal(results, self._returned[index][part][active]):
            raise SystemExit(jobs.UNSTEADY)
        self._heartbeat.enter(jobs.IDLE)

    def time(self, loops: int) -> float:
        job = self._job
        seconds = np.zeros((len(job.contestants), self._group_count))
        raw_bytes = np.zeros(self._group_count)
        for _ in range(loops):
            order = self._random.permutation(len(job.contestants))
            for turn in (order, order[::-1]):  # There and back, which cancels a steady drift.
                self._part = (self._part + 1) % len(job.parts)
                part = job.parts[self._part]
                raw_bytes += np.bincount(job.groups[part], job.raw.sizes[part], len(raw_bytes))
                for index in turn:
                    self._pass(index, part, seconds[index])
        self.values.append((seconds, raw_bytes))
        return float(seconds.sum())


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
    jobs.save(rounds.values, arguments.folder / f"times-{os.getpid()}")


if __name__ == "__main__":
    main()
