"""The main job: replay an input through kernels, side by side."""

import os
from collections.abc import Sequence
from typing import Literal

import numpy as np

from replay.errors import KernelError, check_choices
from replay.jobs.bench import compare, sample, stages, timing
from replay.jobs.bench.affinity import check_affinity
from replay.jobs.bench.baseline import Baseline
from replay.jobs.bench.measurements import Timing
from replay.jobs.bench.regression import Judge, Run
from replay.jobs.bench.suite import Benchmark
from replay.jobs.bench.workload import HONEST_SIZE
from replay.jobs.scan.result import describe_input
from replay.kernels import registry
from replay.kernels.kernel import Kernel, Op
from replay.results.bench import By, Stages
from replay.system.files import StrPath, scratch_folder
from replay.system.outputs import Guard
from replay.system.progress import Progress, silent
from replay.trace.reading import Paths, Reading, as_list
from replay.trace.trace import Trace

_TOO_SMALL = (
    f"This input is too small for an honest figure. A CPU learns less than {HONEST_SIZE >> 20} MiB "
    "of distinct data by heart, so kernels can look up to three times faster than they are."
)


def _check_yardsticks(measured: Timing, names: Sequence[str | None]) -> None:
    for failure in measured.failures:
        if failure.kernel in names:
            raise KernelError(
                f"{failure.kernel}, which the others are compared to, {failure.problem}"
            )


def _stages(taken: sample.Sample, kernel: Kernel, progress: Progress) -> Stages:
    progress("replaying in stages", None)
    with scratch_folder() as folder:
        return stages.measure(taken.replay(kernel, folder))


def benchmark(
    source: Paths | Trace,
    kernels: StrPath | Sequence[StrPath] = (),
    *,
    op: Op = "decompress",
    reading: Reading | None = None,
    dsn: str | None = None,
    effort: Literal["fast", "default", "rigorous"] = "default",
    by: By | None = None,
    baseline: StrPath | None = None,
    threshold: float = 5,
    time_limit: float = 60,
    affinity: str | None = None,
    sample_bytes: int | None = None,
    seed: int = 0,
    pg: StrPath | None = None,
    progress: Progress = silent,
) -> Benchmark:
    """Check and time `kernels` (by default, all that this machine has) on the units of `source`.

    With a `baseline`, processes are added for up to `time_limit` seconds, until it is clear
    whether a kernel is more than `threshold` percent slower.
    """
    check_affinity(affinity)
    check_choices([op], registry.STAND_INS)
    check_choices([effort], timing.EFFORTS)
    check_choices([by or "size"], ("size", "relation"))
    with Guard():
        specs = [os.fspath(kernel) for kernel in as_list(kernels)] if kernels else []
        lineup = registry.line_up(specs, op, pg)
        reference = lineup.kernels[0]
        earlier = None if baseline is None else Baseline.load(baseline)
        control = earlier.control(lineup.kernels) if earlier else None
        grouping = by or "size"  # Always timed apart, so that a report can chart the cost by size.
        reading = (reading or Reading()).with_dsn(dsn)
        taken = sample.take(
            source, reading, op, progress, by=grouping, budget=sample_bytes, seed=seed
        )
        workload, notes, judge = taken.workload, [*lineup.notes, *taken.notes], None
        if earlier and control:
            earlier.check_input(taken)
            notes += earlier.notes()
            judge = Judge(Run.of(earlier.times, earlier.disturbed), control, threshold, time_limit)
        too_small = workload.is_too_small()
        if too_small:
            notes.append(_TOO_SMALL)
        planned = timing.EFFORTS[effort]
        measured = timing.measure(
            workload,
            lineup.kernels,
            planned,
            affinity=affinity,
            more=judge.more_processes if judge else None,
            progress=progress,
        )
        _check_yardsticks(measured, [reference.name, control])
        groups = compare.breakdown(measured, workload)
        added = len(measured.processes) - planned.processes
        return Benchmark(
            op=op,
            digest=taken.summary.digest,
            sample_digest=taken.sample_digest,
            input=describe_input(taken.summary),
            units=len(workload.units),
            raw_bytes=workload.raw_bytes,
            left_out=taken.left_out,
            sampled=taken.sampled,
            too_small=too_small,
            reference=reference.name,
            processes=len(measured.processes),
            values=planned.values,
            disturbed_processes=np.flatnonzero(measured.disturbed).tolist(),
            results=compare.kernel_rows(measured, workload),
            against_first_file=compare.against_first_file(measured),
            failures=measured.failures,
            by=by,
            by_size=groups if grouping == "size" else [],
            by_relation=groups if grouping == "relation" else [],
            stages=_stages(taken, reference, progress) if op == "decompress" else None,
            baseline=judge.comparison(Run.of(measured.times, measured.disturbed))
            if judge
            else None,
            notes=notes,
            runs=measured.runs[: len(measured.runs) - added],
        )
