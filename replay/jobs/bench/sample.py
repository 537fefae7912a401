"""Read an input into the workload that `bench` and `profile` replay."""

from dataclasses import dataclass
from pathlib import Path

from replay.errors import InputError
from replay.jobs.bench import stages, workload
from replay.kernels.kernel import Kernel, Op
from replay.model.sampling import Sampler
from replay.model.summary import Summary
from replay.model.units import PAGE_SIZE, Units
from replay.sources import raw
from replay.sources.wal.stretch import Stretch, first_pages
from replay.system.progress import Progress
from replay.trace.reading import OpenInput, Paths, Reading, open_input
from replay.trace.trace import Trace

BUDGETS: dict[Op, int] = {"decompress": 256 << 20, "compress": 32 << 20}


@dataclass(frozen=True)
class Sample:
    workload: workload.Workload
    summary: Summary
    digest: str
    sampled: bool
    left_out: int
    notes: list[str]
    stretch: Stretch
    covered: float  # The share of the workload that goes with that much WAL.

    def replay(self, kernel: Kernel, folder: Path) -> stages.Replay:
        return stages.prepare(self.workload, kernel, self.stretch, self.covered, folder)


def _wal_as_payload(stream: OpenInput, reading: Reading, budget: int, seed: int) -> Units:
    """For WAL that holds no image or datum."""
    sampler = Sampler(budget, seed)
    if stream.wal_plan and not reading.selection.names_units:
        for _, pages in first_pages(stream.wal_plan, budget, reading.selection.lsns):
            sampler.add(raw.slices(pages, PAGE_SIZE, "WAL pages"))
    units = sampler.finish()
    if not len(units):
        raise InputError(" ".join(["the input holds no unit to replay.", *stream.summary.notes]))
    return units


def _sampled_units(stream: OpenInput, budget: int, seed: int, notes: list[str]) -> Units:
    sampler = Sampler(budget, seed)
    for batch in stream.batches():
        sampler.add(batch.select(batch.raw_sizes > 0))
    units = sampler.finish()
    if units.is_sample:
        notes.append(
            f"The input is large, so this is a random sample (seed {seed}) of {len(units):,} "
            f"of its {stream.summary.total().units:,.0f} units."
        )
    return units


def _matching_wal(stream: OpenInput, reading: Reading, units: Units) -> tuple[Stretch, float]:
    """WAL in proportion to the units, and the share of them that goes with it."""
    facts, raw_bytes = stream.summary.wal, stream.summary.total().raw_bytes
    if not (stream.wal_plan and facts):
        return [], 1.0
    wanted = facts.span_bytes * min(units.raw_sizes.sum() / max(raw_bytes, 1), 1)
    size = int(min(wanted, stages.LARGEST_STRETCH))
    stretch = first_pages(stream.wal_plan, size, reading.selection.lsns)
    return stretch, size / wanted if raw_bytes and wanted else 1.0


def take(
    source: Paths | Trace,
    reading: Reading,
    op: Op,
    progress: Progress,
    *,
    by: workload.By | None = None,
    budget: int | None = None,
    seed: int = 0,
) -> Sample:
    budget = budget or BUDGETS[op]
    notes: list[str] = []
    progress("reading", None)
    with open_input(source, reading) as stream:
        units = _sampled_units(stream, budget, seed, notes)
        sampled = units.is_sample
        if not len(units):
            units = _wal_as_payload(stream, reading, min(budget, stages.LARGEST_STRETCH), seed)
            notes.append(
                "This WAL holds no page image or datum, so its own pages are the payload, in 8 KiB "
                "slices. No server compresses those."
            )
        stretch, covered = _matching_wal(stream, reading, units) if op == "decompress" else ([], 1)
    digest, count = workload.digest(units), len(units)
    if op == "decompress":
        units = workload.as_pglz(units, notes)
    arranged = workload.arrange(units, op, *workload.grouped(units, by))
    return Sample(
        arranged, stream.summary, digest, sampled, count - len(units), notes, stretch, covered
    )
