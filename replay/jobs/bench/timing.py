"""Check kernels on a workload, and time those that pass."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from replay.errors import UnavailableError
from replay.jobs.bench.handover import IDLE, Contest, Contestant, Payload
from replay.jobs.bench.measurements import Timing
from replay.jobs.bench.supervisor import KernelFaultError, Supervisor
from replay.jobs.bench.workload import HONEST_SIZE, Workload, streams_in_batches
from replay.kernels import codecs, own
from replay.kernels.kernel import Kernel
from replay.model.blobs import Array
from replay.results.bench import Failure
from replay.system.files import scratch_folder
from replay.system.progress import Progress, silent


@dataclass(frozen=True)
class Effort:
    processes: int
    values: int
    seconds_a_value: float = 0.04


EFFORTS = {"fast": Effort(6, 3, 0.02), "default": Effort(14, 7), "rigorous": Effort(30, 11)}

MoreProcesses = Callable[[Timing], int]  # How many to add to those so far.


def _contest(workload: Workload, kernels: Sequence[Kernel], folder: Path) -> Contest:
    payloads: dict[str, Payload] = {}

    def payload(codec: str) -> Payload:
        if codec not in payloads:
            batches = streams_in_batches(workload.units, codec)
            payloads[codec] = Payload.write(batches, folder / f"payload-{len(payloads)}")
        return payloads[codec]

    def contestant(kernel: Kernel) -> Contestant:
        if kernel.op == "decompress":
            return Contestant(kernel, payload(kernel.codec), None)
        judge = codecs.kernel_for(kernel.codec, "decompress")
        if kernel.codec == "pglz":  # The plainest decoder is the best judge.
            judge = own.kernels("decompress")["pglz-vanilla"]
        return Contestant(kernel, payload("none"), judge)

    contestants = [contestant(kernel) for kernel in kernels]
    return Contest(contestants, payload("none"), workload.parts, workload.groups)


def _pyperf_options(effort: Effort, workload: Workload, affinity: str | None) -> list[str]:
    # The work around a pass is not timed, so tiny traces get shorter values.
    seconds = effort.seconds_a_value * min(workload.raw_bytes / HONEST_SIZE, 1)
    options = [f"--values={effort.values}", "--warmups=1", f"--min-time={seconds}"]
    return [*options, f"--affinity={affinity}"] if affinity else options


class _Field:
    """The contestants that are still in the running, and what is known of them."""

    def __init__(self, workload: Workload, contest: Contest, supervisor: Supervisor) -> None:
        self._workload = workload
        self._contest = contest
        self._supervisor = supervisor
        self._passed: list[tuple[Contestant, Array]] = []  # With what each call returned.
        self._failures: list[Failure] = []

    def _fail(self, contestant: Contestant, problem: str, call: int) -> None:
        unit = None
        if call != IDLE:
            index = int(np.flatnonzero(contestant.payload.sizes)[call])
            unit = self._workload.units.describe(index)
        self._failures.append(Failure(contestant.kernel.name, problem, unit))

    def check(self) -> None:
        outcomes = self._supervisor.check(self._contest)
        for contestant, checked in zip(self._contest.contestants, outcomes, strict=True):
            if checked.unloadable:
                raise UnavailableError(checked.fault)
            if checked.returned is None:
                self._fail(contestant, str(checked.fault), checked.call)
            else:
                self._passed.append((contestant, checked.returned))

    def untimed(self) -> Timing:
        sizes = [
            returned if contestant.kernel.op == "compress" else contestant.payload.sizes
            for contestant, returned in self._passed
        ]
        return Timing([contestant.kernel for contestant, _ in self._passed], sizes, self._failures)

    def _time_all(self, count: int, options: list[str], more: MoreProcesses | None) -> Timing:
        contest = replace(self._contest, contestants=[each for each, _ in self._passed])
        returned = [each for _, each in self._passed]
        timing = self.untimed()
        timing.runs = self._supervisor.time(contest, returned, count, options)
        calibrated = [*options, f"--loops={timing.runs[-1].loops}"]
        while more and (count := more(timing)):
            timing.runs += self._supervisor.time(contest, returned, count, calibrated)
        return timing

    def time(self, count: int, options: list[str], more: MoreProcesses | None) -> Timing:
        """If a kernel fails only now, the others start again without it."""
        while self._passed:
            try:
                return self._time_all(count, options, more)
            except KernelFaultError as fault:
                contestant, _ = self._passed.pop(fault.contestant)
                self._fail(contestant, str(fault), IDLE)
        return self.untimed()


def measure(
    workload: Workload,
    kernels: Sequence[Kernel],
    effort: Effort | None,
    *,
    affinity: str | None = None,
    more: MoreProcesses | None = None,
    progress: Progress = silent,
) -> Timing:
    """Without an effort, the kernels are only checked."""
    with scratch_folder() as folder:
        progress("compressing the units for each codec", None)
        field = _Field(workload, _contest(workload, kernels, folder), Supervisor(folder, progress))
        field.check()
        if effort is None:
            return field.untimed()
        return field.time(effort.processes, _pyperf_options(effort, workload, affinity), more)
