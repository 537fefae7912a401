"""What a reader must know about how far a trial's figures carry."""

from collections.abc import Iterator, Sequence

from replay.jobs.trial.clone.source import Source
from replay.jobs.trial.comparison import Comparison
from replay.jobs.trial.engine.script import Script
from replay.jobs.trial.engine.server import Server
from replay.model.units import PAGE_SIZE
from replay.results import words


def left_out(source: Source) -> list[str]:
    by_reason: dict[str, list[str]] = {}
    for name, reason in source.left_out.items():
        by_reason.setdefault(reason, []).append(name)
    return [
        f"Not copied: {words.listed(names)}, because {reason}."
        for reason, names in by_reason.items()
    ]


def on_the_copy(source: Source, servers: Sequence[Server], buffer_bytes: int) -> Iterator[str]:
    if sampled := [table for table in source.tables if table.share < 1]:
        shares = [f"{words.percent(table.share)} of the rows of {table.name}" for table in sampled]
        yield (
            f"To stay within --budget, the copies hold only {words.listed(shares)}. A scan is that "
            "much shorter than in the source, more of the data is cached, and plans may differ. A "
            "statement that asks for a row outside the sample finds nothing, which pulls its "
            "speed-up towards 1. Sizes and load times are those of the sample."
        )
    yield from left_out(source)
    if unplanned := [table.name for table in source.tables if table.runs_code]:
        yield (
            f"Asking how the values of {words.listed(unplanned)} are stored could run a user's "
            "function with our rights. They were copied without asking, so in the first arm they "
            "have the method that their columns are set to."
        )
    largest = max(server.size_bytes for server in servers)
    if buffer_bytes < min(int(source.settings["shared_buffers"]) * PAGE_SIZE, largest):
        yield (
            f"For lack of memory, each copy has only {words.size(buffer_bytes)} of shared buffers, "
            "which is less than the source has, so it reads more from the operating system's cache."
        )


def on_single_runs(scripts: Sequence[Script]) -> Iterator[str]:
    for script in scripts:
        if not script.is_repeatable:
            yield (
                f"A second run of {script.name} fails, or changes other rows than the first. So it "
                "ran only once in each round, and its cost includes filling a new session's caches."
            )


def on_a_script(comparison: Comparison, source: Source) -> Iterator[str]:
    name, returned = comparison.measured.task, comparison.returned
    is_sample = any(table.share < 1 for table in source.tables)
    if returned.empty_statements > (0 if is_sample else returned.transactions / 4):
        yield (
            f"In the {'sample' if is_sample else 'copy'}, {returned.empty_statements:,} of "
            f"{len(returned.digests) - 1:,} statements of {name} found no row, which pulls its "
            "speed-up towards 1."
        )
    if not returned.writes and not comparison.same_rows:
        yield f"{name} returns other rows at every run, so the arms' rows could not be compared."
    for arm in comparison.measured.rounds:
        calls = comparison.measured.kernel_calls(arm)
        if calls and not any(calls.values()):
            yield (
                f"{name} never called the kernel {arm}, so its speed-up says nothing about the "
                "speed of that code. A difference can come from how the kernel compressed the data."
            )


def on_writing(comparisons: Sequence[Comparison]) -> Iterator[str]:
    if any(comparison.returned.writes for comparison in comparisons):
        yield (
            "Each round starts at a checkpoint and is short, so page images are a larger part of "
            "its WAL than over a whole checkpoint cycle. The copies do not wait for the disk, so "
            "latency leaves out the wait at commit."
        )
