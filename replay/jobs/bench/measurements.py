"""What checking and timing some kernels yields."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from replay.jobs.bench.handover import WorkerTimes
from replay.kernels.kernel import Kernel
from replay.model.blobs import Array
from replay.results.bench import Failure

# For each kernel, seconds for a raw byte by process and value. Values at one index share a round.
Times = Mapping[str, Array]


@dataclass(frozen=True)
class WorkerRun:
    metadata: dict[str, object]  # pyperf's.
    warmup_loops: list[int]
    times: WorkerTimes

    @property
    def has_values(self) -> bool:
        """The process that calibrates has only warm-ups."""
        return len(self.times.seconds) > len(self.warmup_loops)

    @property
    def loops(self) -> int:
        return int(str(self.metadata["loops"]))


@dataclass
class Timing:
    kernels: list[Kernel] = field(default_factory=list)  # Those that passed.
    stream_sizes: list[Array] = field(default_factory=list)  # For each of them, by unit.
    failures: list[Failure] = field(default_factory=list)
    runs: list[WorkerRun] = field(default_factory=list)

    @property
    def processes(self) -> list[WorkerRun]:
        return [run for run in self.runs if run.has_values]

    @property
    def seconds(self) -> Array:
        """By process, value, kernel and group."""
        return np.array([run.times.seconds[len(run.warmup_loops) :] for run in self.processes])

    @property
    def raw_bytes(self) -> Array:
        """By process, value and group."""
        return np.array([run.times.raw_bytes[len(run.warmup_loops) :] for run in self.processes])

    @property
    def disturbed(self) -> Array:
        """By process."""
        return np.array([run.times.disturbed for run in self.processes])

    @property
    def times(self) -> Times:
        per_byte = self.seconds.sum(axis=3) / self.raw_bytes.sum(axis=2)[..., None]
        return {kernel.name: per_byte[..., index] for index, kernel in enumerate(self.kernels)}
