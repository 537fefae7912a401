"""Check kernels and time them in child processes, and outlive whatever they do."""

import os
import subprocess
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyperf

from replay.errors import ReplayError, UnavailableError
from replay.jobs.bench import job as jobs
from replay.jobs.bench.checker import Checked
from replay.jobs.bench.workload import Workload
from replay.kernels import codecs, own
from replay.kernels.kernel import Kernel
from replay.model.blobs import Array, Blobs
from replay.system import processes
from replay.system.files import scratch_folder
from replay.system.progress import Progress, silent

_SECONDS_FOR_ANY_CALL = 5
_SECONDS_FOR_A_BYTE = 2e-6  # Fifty times what the slowest known kernel needs.


@dataclass(frozen=True)
class Effort:
    """Fixed counts: pyperf calls any difference significant between unequal numbers of values."""

    processes: int
    values: int
    seconds_a_value: float = 0.04


EFFORTS = {"fast": Effort(6, 3, 0.02), "default": Effort(14, 7), "rigorous": Effort(30, 11)}


@dataclass(frozen=True)
class Failure:
    kernel: str
    problem: str
    unit: str | None


@dataclass(frozen=True)
class WorkerRun:
    """One worker process: its warm-ups and then its values."""

    metadata: dict[str, Any]
    warmup_loops: list[int]
    seconds: Array  # By value, kernel and group.
    raw_bytes: Array  # By value and group.


@dataclass
class Timing:
    kernels: list[Kernel] = field(default_factory=list)  # Those that passed.
    returned: list[Array] = field(default_factory=list)  # By each of them, for each unit.
    failures: list[Failure] = field(default_factory=list)
    runs: list[WorkerRun] = field(default_factory=list)

    def _values(self, name: str) -> Array:
        measured = [run for run in self.runs if len(run.seconds) > len(run.warmup_loops)]
        return np.array([getattr(run, name)[len(run.warmup_loops) :] for run in measured])

    @property
    def seconds(self) -> Array:
        """By process, value, kernel and group."""
        return self._values("seconds")

    @property
    def raw_bytes(self) -> Array:
        """By process, value and group."""
        return self._values("raw_bytes")


def check_affinity(cpus: str | None) -> None:
    allowed = os.sched_getaffinity(0)
    try:
        ranges = [[int(n) for n in part.split("-")] for part in cpus.split(",")] if cpus else []
        sound = all(
            len(ends) <= 2 and ends[0] <= ends[-1] <= max(allowed)
            and allowed.issuperset(range(ends[0], ends[-1] + 1))
            for ends in ranges
        )  # fmt: skip
    except ValueError:
        sound = False
    if not sound:
        usable = ",".join(map(str, sorted(allowed)))
        raise ReplayError(f"--affinity {cpus}: give a list such as 0 or 2-3, out of {usable}")


class _Supervisor:
    def __init__(self, folder: Path, workload: Workload) -> None:
        self.folder = folder
        self.workload = workload
        self.heartbeat = jobs.Heartbeat(folder, create=True)

    def run(self, command: list[str], call_bytes: int, tick: Callable[[], None]) -> str | None:
        """What went wrong with the kernel that the heartbeat names, or None."""
        patience = _SECONDS_FOR_ANY_CALL + _SECONDS_FOR_A_BYTE * call_bytes
        environment = os.environ | processes.ONE_BLAS_THREAD
        self.heartbeat.enter(jobs.IDLE)
        log = self.folder / "log"
        with (
            log.open("wb") as errors,
            processes.child(
                command, stdout=subprocess.DEVNULL, stderr=errors, env=environment
            ) as child,
        ):
            beat, since = None, 0.0
            while child.poll() is None:
                time.sleep(0.05)
                tick()
                if beat != (beat := self.heartbeat.cells.tolist()):
                    since = time.monotonic()
                elif self.heartbeat.contestant != jobs.IDLE and time.monotonic() - since > patience:
                    return f"hung for {patience:.0f} seconds"
        if self.heartbeat.contestant != jobs.IDLE:
            with log.open(errors="replace") as said:
                if any(jobs.UNSTEADY in line for line in said):
                    return jobs.UNSTEADY
            return f"crashed: its process {processes.describe_exit(child.returncode)}"
        if child.returncode:
            said_last = processes.last_lines(log.read_text(errors="replace"), 3)
            raise ReplayError(f"a worker {processes.describe_exit(child.returncode)}:\n{said_last}")
        return None

    def failure(self, contestant: jobs.Contestant, problem: str, call: int) -> Failure:
        if call == jobs.IDLE:
            return Failure(contestant.kernel.name, problem, None)
        unit = int(np.flatnonzero(contestant.payload.sizes)[call])
        return Failure(contestant.kernel.name, problem, self.workload.units.describe(unit))

    def check(self, job: jobs.Job, progress: Progress) -> list[Checked]:
        jobs.save(job, self.folder / "job")
        checked: list[Checked] = []

        def tick() -> None:
            while (path := self.folder / f"checked-{len(checked)}").exists():
                checked.append(Checked(**jobs.load(path)))
            progress("checking kernels", len(checked) / len(job.contestants))

        while len(checked) < len(job.contestants):
            command = processes.python_module("replay.jobs.bench.checker")
            command += [str(self.folder), str(len(checked))]
            problem = self.run(command, int(job.raw.sizes.max()), tick)
            tick()
            if problem:
                checked.append(Checked(fault=problem, unit=self.heartbeat.unit))
        return checked

    def time(
        self, job: jobs.Job, effort: Effort, affinity: str | None, progress: Progress
    ) -> list[WorkerRun] | str:
        jobs.save(job, self.folder / "job")
        for stale in self.folder.glob("times-*"):
            stale.unlink()
        output = self.folder / "rounds.json"
        command = [*processes.python_module("replay.jobs.bench.worker"), str(self.folder)]
        command += [f"--processes={effort.processes}", f"--values={effort.values}", "--warmups=1"]
        # The work around a pass is not timed, so tiny traces get shorter values.
        shortness = min(self.workload.raw_bytes / 2**20, 1)
        command += [f"--min-time={effort.seconds_a_value * shortness}", f"--output={output}"]
        command += ["--quiet", "--copy-env", *([f"--affinity={affinity}"] if affinity else [])]

        def tick() -> None:
            progress("timing", len(list(self.folder.glob("times-*"))) / (effort.processes + 1))

        largest_part = max(int(job.raw.sizes[part].sum()) for part in job.parts)
        if problem := self.run(command, largest_part, tick):
            return problem
        runs = []
        for run in pyperf.Benchmark.load(str(output)).get_runs():
            metadata = run.get_metadata()
            times = jobs.load(self.folder / f"times-{metadata.pop('worker')}")
            seconds, raw_bytes = map(np.array, zip(*times, strict=True))
            runs.append(
                WorkerRun(metadata, [loops for loops, _ in run.warmups], seconds, raw_bytes)
            )
        return runs


def _job(
    workload: Workload, kernels: Sequence[Kernel], streams: Callable[[str], Blobs], folder: Path
) -> jobs.Job:
    payloads = {"none": jobs.Payload.write(workload.raw, folder / "raw")}
    contestants = []
    for kernel in kernels:
        reads, inverse = kernel.codec, None
        if kernel.op == "compress":
            reads, inverse = "none", codecs.kernel_for(kernel.codec, "decompress")
            if kernel.codec == "pglz":  # The plainest decoder is the best judge.
                inverse = own.kernels("decompress")["pglz-vanilla"]
        if reads not in payloads:
            payloads[reads] = jobs.Payload.write(
                streams(reads), folder / f"payload-{len(payloads)}"
            )
        contestants.append(jobs.Contestant(kernel, payloads[reads], inverse))
    return jobs.Job(contestants, payloads["none"], workload.parts, workload.groups)


def measure(
    workload: Workload,
    kernels: Sequence[Kernel],
    effort: Effort | None,
    *,
    streams: Callable[[str], Blobs] | None = None,
    affinity: str | None = None,
    progress: Progress = silent,
) -> Timing:
    """Decoders get `streams(codec)`, by default the workload's own. No effort only checks."""
    timing = Timing()
    with scratch_folder() as folder:
        progress("compressing the units for each codec", None)
        job = _job(workload, kernels, streams or workload.streams, folder)
        supervisor = _Supervisor(folder, workload)
        passed = []
        for contestant, checked in zip(
            job.contestants, supervisor.check(job, progress), strict=True
        ):
            if checked.unloadable:
                raise UnavailableError(checked.fault)
            if checked.fault:
                timing.failures.append(supervisor.failure(contestant, checked.fault, checked.unit))
                continue
            passed.append(contestant)
            timing.returned.append(np.zeros(len(workload.units), np.int64))
            timing.returned[-1][contestant.payload.sizes > 0] = checked.returned
        while effort and passed and not timing.runs:
            jobs.save(timing.returned, folder / "returned")
            outcome = supervisor.time(replace(job, contestants=passed), effort, affinity, progress)
            if isinstance(outcome, str):
                failed = supervisor.heartbeat.contestant
                timing.failures.append(supervisor.failure(passed.pop(failed), outcome, jobs.IDLE))
                del timing.returned[failed]
            else:
                timing.runs = outcome
        timing.kernels = [contestant.kernel for contestant in passed]
    return timing
