"""The main job: replay an input through kernels, side by side."""

import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Literal

import numpy as np

from replay.errors import KernelError, check_choices
from replay.jobs.bench import compare, sample, stages, suite, timing
from replay.jobs.bench.timing import Timing
from replay.jobs.bench.workload import HONEST_SIZE, By, Workload
from replay.jobs.scan.result import describe_input
from replay.kernels import registry, rules
from replay.kernels.kernel import Op
from replay.results.machine import this_machine
from replay.results.untyped import Result
from replay.system.files import Json, StrPath, scratch_folder
from replay.system.progress import Progress, silent
from replay.trace.reading import Paths, Reading, as_list
from replay.trace.trace import Trace


@dataclass(frozen=True)
class BenchResult(Result):
    timing: Timing = field(repr=False)

    @property
    def failed(self) -> bool:
        """A kernel was wrong, or regressed against the baseline."""
        changes = self["baseline"]["changes"] if self["baseline"] else []
        return bool(self["failures"]) or any(change["regression"] for change in changes)

    def save(self, path: StrPath, **extra: object) -> None:
        """As a pyperf suite, which is also a baseline and an input of reports."""
        suite.save(self.timing, self.to_json() | extra, path)

    def split(self, folder: StrPath) -> None:
        """As a pyperf file for each kernel."""
        suite.split(self.timing, self.to_json(), folder)


def _times(measured: Timing) -> compare.Times:
    per_byte = measured.seconds.sum(axis=3) / measured.raw_bytes.sum(axis=2)[..., None]
    return {kernel.name: per_byte[..., index] for index, kernel in enumerate(measured.kernels)}


def _rows(measured: Timing, workload: Workload) -> list[Json]:
    compared = compare.rows(_times(measured), measured.kernels[0].name)
    rows = []
    for kernel, returned in zip(measured.kernels, measured.returned, strict=True):
        sizes = returned if kernel.op == "compress" else workload.streams(kernel.codec).sizes
        rows.append(
            {"kernel": kernel.name, "op": kernel.op}
            | compared[kernel.name]
            | {
                "stored_bytes": int(rules.kept_sizes(workload.units, sizes).sum()),
                "kept_raw": int(np.count_nonzero(~rules.kept_compressed(workload.units, sizes))),
                "description": kernel.description,
            }
        )
    return rows


def _against_first_file(measured: Timing) -> list[Json]:
    """The user's files share a compiler and flags, so one against another tests a patch fairly."""
    files = {kernel.name for kernel in measured.kernels if kernel.from_user}
    times = {name: own for name, own in _times(measured).items() if name in files}
    if len(times) < 2:
        return []
    first, *others = times
    compared = compare.rows(times, first)
    keys = ("speedup", "speedup_interval", "verdict")
    return [{"kernel": n, "against": first} | {k: compared[n][k] for k in keys} for n in others]


def _breakdown(measured: Timing, workload: Workload) -> list[Json]:
    # Over all values of a process, since one value may hold few units of a group, or none.
    seconds, raw_bytes = measured.seconds.sum(axis=1), measured.raw_bytes.sum(axis=1)
    rows = []
    for group, name in enumerate(workload.group_names):
        seen = raw_bytes[:, group] > 0
        if not seen.any():
            continue
        times = {
            kernel.name: (seconds[seen, index, group] / raw_bytes[seen, group])[:, None]
            for index, kernel in enumerate(measured.kernels)
        }
        sizes = workload.raw.sizes[workload.groups == group]
        shares = seconds[:, :, group].sum(axis=0) / seconds.sum(axis=(0, 2))
        compared = compare.rows(times, measured.kernels[0].name)
        rows += [
            {"group": name, "units": len(sizes), "raw_bytes": int(sizes.sum()), "kernel": kernel}
            | compared[kernel]
            | {"share_of_time": float(share)}
            for kernel, share in zip(times, shares, strict=True)
        ]
    return rows


def benchmark(
    source: Paths | Trace,
    kernels: StrPath | Sequence[StrPath] = (),
    *,
    op: Op = "decompress",
    reading: Reading | None = None,
    effort: Literal["fast", "default", "rigorous"] = "default",
    by: By | None = None,
    baseline: StrPath | None = None,
    threshold: float = 5,
    affinity: str | None = None,
    sample_bytes: int | None = None,
    seed: int = 0,
    pg: StrPath | None = None,
    progress: Progress = silent,
) -> BenchResult:
    """Check and time `kernels` (by default, all that this machine has) on the units of `source`."""
    timing.check_affinity(affinity)
    check_choices([op], registry.STAND_INS)
    check_choices([effort], timing.EFFORTS)
    specs = [os.fspath(kernel) for kernel in as_list(kernels)] if kernels else []
    lineup = registry.line_up(specs, op, pg)
    reference = lineup.kernels[0]
    earlier = suite.load_baseline(baseline) if baseline else None
    reading = reading or Reading()
    grouping = by or "size"  # Always timed apart, so that a report can chart the cost by size.
    taken = sample.take(source, reading, op, progress, by=grouping, budget=sample_bytes, seed=seed)
    workload, notes = taken.workload, [*lineup.notes, *taken.notes]
    if earlier:
        earlier.check_input(taken.digest, op)
        descriptions = {kernel.name: kernel.description for kernel in lineup.kernels}
        control = earlier.control(descriptions, [reference.name, registry.STAND_INS[op]])
        earlier.check_kernels(list(descriptions), control)
        if changed := [k for k in ("cpu", "cpu_path", "compiler") if _differs(earlier, k)]:
            notes.append(f"The baseline had another {' and '.join(changed).replace('_', ' ')}.")
    if too_small := workload.is_too_small():
        notes.append(
            f"This trace is too small for an honest figure: a CPU learns less than "
            f"{HONEST_SIZE >> 20} MiB of distinct data by heart, so kernels can look up to three "
            "times faster than they are."
        )
    chosen = timing.EFFORTS[effort]
    measured = timing.measure(
        workload, lineup.kernels, chosen, affinity=affinity, progress=progress
    )
    for failure in measured.failures:
        if failure.kernel == reference.name or (earlier and failure.kernel == control):
            raise KernelError(
                f"{failure.kernel}, which the others are compared to, {failure.problem}"
            )
    shares = None
    if op == "decompress":
        progress("replaying in stages", None)
        with scratch_folder() as folder:
            shares = stages.measure(taken.replay(reference, folder))
    rows = _rows(measured, workload)
    fields = {
        "op": op,
        "digest": taken.digest,
        "input": describe_input(taken.summary),
        "units": len(workload.units),
        "raw_bytes": workload.raw_bytes,
        "left_out": taken.left_out,
        "sampled": taken.sampled,
        "too_small": too_small,
        "reference": reference.name,
        "processes": chosen.processes,
        "values": chosen.values,
        "results": rows,
        "against_first_file": _against_first_file(measured),
        "failures": [asdict(failure) for failure in measured.failures],
        "by": by,
        "by_size": [],
        "by_relation": [],
        f"by_{grouping}": _breakdown(measured, workload),
        "stages": shares,
        "baseline": earlier.compare(_times(measured), control, threshold) if earlier else None,
        "notes": notes,
    }
    return BenchResult("bench", fields, rows, measured)


def _differs(baseline: compare.Baseline, key: str) -> bool:
    return bool(baseline.result["machine"].get(key) != getattr(this_machine(), key))
