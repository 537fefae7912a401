"""Read an input into the workload that `bench` and `profile` replay."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from replay.errors import InputError
from replay.jobs.bench import stages, workload
from replay.kernels.kernel import Kernel, Op
from replay.model.sampling import Sampler
from replay.model.summary import Summary
from replay.model.units import PAGE_SIZE, Units
from replay.results.bench import By
from replay.sources import raw
from replay.sources.wal.plan import WalPlan
from replay.sources.wal.stretch import Stretch, first_pages
from replay.system.progress import Progress
from replay.trace.reading import OpenInput, Paths, Reading, open_input
from replay.trace.trace import Trace

BUDGETS: dict[Op, int] = {"decompress": 256 << 20, "compress": 32 << 20}
_MOST_EXCERPTS = 16
_SMALLEST_EXCERPT = 256 << 10


@dataclass(frozen=True)
class Sample:
    workload: workload.Workload
    summary: Summary
    sample_digest: str  # Of the units that were drawn.
    sampled: bool
    left_out: int
    notes: list[str]
    stretch: Stretch
    covered: float  # The share of the workload that goes with that much WAL.

    def replay(self, kernel: Kernel, folder: Path) -> stages.Replay:
        units = stages.fair_part(self.workload.units, self.covered)
        return stages.prepare(units, kernel, self.stretch, folder)


def _wal_as_payload(opened: OpenInput, reading: Reading, budget: int, seed: int) -> Units:
    """For WAL that holds no image or datum."""
    sampler = Sampler(budget, seed)
    if opened.wal_plan and not reading.selection.names_units:
        for _, pages in first_pages(opened.wal_plan, budget, reading.selection.lsns):
            sampler.add(raw.slices(pages, PAGE_SIZE, "WAL pages"))
    units = sampler.finish()
    if not len(units):
        raise InputError(" ".join(["the input holds no unit to replay.", *opened.summary.notes]))
    return units


def _sampled_units(opened: OpenInput, budget: int, seed: int, notes: list[str]) -> Units:
    sampler = Sampler(budget, seed)
    for batch in opened.batches():
        sampler.add(batch.select(batch.raw_sizes > 0))
    units = sampler.finish()
    if units.is_sample:
        notes.append(
            f"The input is large, so this is a random sample (seed {seed}) of {len(units):,} "
            f"of its {opened.summary.total().units:,.0f} units."
        )
    return units


def _spread_pages(plan: WalPlan, size: int, lsns: tuple[int, int]) -> Stretch:
    """About `size` bytes from all over the WAL, whose records change in a checkpoint cycle."""
    count = max(min(size // _SMALLEST_EXCERPT, _MOST_EXCERPTS), 1)
    starts = plan.lsns_at((np.arange(count) + 0.5) / count, lsns)
    ranges = zip(starts, [*starts[1:], lsns[1]], strict=True)
    excerpts = [part for each in ranges for part in first_pages(plan, size // count, each)]
    return excerpts or first_pages(plan, size, lsns)


def _matching_wal(opened: OpenInput, reading: Reading, units: Units) -> tuple[Stretch, float]:
    """WAL in proportion to the units, and the share of them that goes with it."""
    facts, raw_bytes = opened.summary.wal, opened.summary.total().raw_bytes
    if not (opened.wal_plan and facts):
        return [], 1.0
    wanted = facts.span_bytes * min(units.raw_sizes.sum() / max(raw_bytes, 1), 1)
    size = int(min(wanted, stages.LARGEST_STRETCH))
    plan, lsns = opened.wal_plan, reading.selection.lsns
    if not raw_bytes or size >= facts.span_bytes:
        return first_pages(plan, size, lsns), 1.0
    stretch = _spread_pages(plan, size, (facts.first_lsn, facts.last_lsn + 1))
    return stretch, sum(len(pages) for _, pages in stretch) / wanted


def take(
    source: Paths | Trace,
    reading: Reading,
    op: Op,
    progress: Progress,
    *,
    by: By | None = None,
    budget: int | None = None,
    seed: int = 0,
) -> Sample:
    budget = budget or BUDGETS[op]
    notes: list[str] = []
    progress("reading", None)
    with open_input(source, reading) as opened:
        units = _sampled_units(opened, budget, seed, notes)
        sampled = units.is_sample
        if not len(units):
            units = _wal_as_payload(opened, reading, min(budget, stages.LARGEST_STRETCH), seed)
            notes.append(
                "This WAL holds no page image or datum, so its own pages are the payload, in 8 KiB "
                "slices. No server compresses those."
            )
        stretch, covered = _matching_wal(opened, reading, units) if op == "decompress" else ([], 1)
    digest, count = workload.digest(units), len(units)
    if op == "decompress":
        units = workload.as_pglz(units, notes)
    arranged = workload.arrange(units, op, *workload.grouped(units, by))
    return Sample(
        arranged, opened.summary, digest, sampled, count - len(units), notes, stretch, covered
    )
