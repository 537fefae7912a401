"""Kernels side by side."""

from collections.abc import Sequence

from replay.report.views import scan
from replay.results import words
from replay.results.bench import (
    BaselineComparison,
    BenchResult,
    Comparison,
    GroupRow,
    Speed,
    Stages,
)
from replay.results.document import Block, Chart, Column, Document, Point, Table

_WARM_GROUP = 64 << 10  # In a smaller group, the time is mostly that of a cold start.
_CAVEATS = {"same": " That is no difference.", "too noisy": " The run was too noisy to tell."}


def _pace(row: Comparison, against: str) -> str:
    """The end of a sentence that names the kernel."""
    interval = row.speedup_interval
    doubt = f" (95% interval {words.ratios(interval)})" if interval else ""
    caveat = _CAVEATS.get(row.verdict, "")
    return f"{words.times(row.speedup)} as fast as {against}{doubt}.{caveat}"


def _against_baseline(bench: BenchResult) -> list[str]:
    said = [
        f"Regression: {change.kernel} takes {1 / change.speedup - 1:.0%} longer than in the "
        "baseline."
        for change in bench.changes
        if change.regression
    ]
    if undecided := [change.kernel for change in bench.changes if not change.decided]:
        said.append(f"This run cannot tell whether {words.listed(undecided)} regressed.")
    if bench.changes and not said:
        said.append("No kernel has regressed against the baseline.")
    return said


def _answer(bench: BenchResult) -> str:
    reference, *others = bench.results
    said = [f"{failure.kernel} failed its check." for failure in bench.failures]
    said += _against_baseline(bench)
    rivals = [row for row in others if row.kernel != "memcpy"] or others
    if bench.against_first_file:
        said += [f"{row.kernel} runs {_pace(row, row.against)}" for row in bench.against_first_file]
    elif rivals:
        best = max(rivals, key=lambda row: row.speedup)
        subject = best.kernel
        if len(rivals) > 1:
            subject = f"The fastest rival is {best.kernel}. It"
        said.append(f"{subject} {bench.op}es this input {_pace(best, reference.kernel)}")
    else:
        said.append(f"{reference.kernel} takes {words.figure(reference.ns_per_byte)} ns a byte.")
    return " ".join(said)


def _interval(row: Comparison) -> list[float] | None:
    return None if row.verdict == "reference" else row.speedup_interval


def _charts(bench: BenchResult) -> list[Block]:
    label = f"speed-up over {bench.reference}"
    points = [
        Point(row.kernel, row.speedup, _interval(row), x=100 * row.stored_bytes / bench.raw_bytes)
        for row in bench.results
        if row.kernel != "memcpy"
    ]
    charts: list[Block] = [
        Chart("Speed by kernel", label, points, marks_one=True),
        Chart("Size against speed", label, points, "stored size, % of raw", marks_one=True),
    ]
    costs = [
        Point("", row.ns_per_byte, row.ns_per_byte_interval, row.kernel, row.raw_bytes / row.units)
        for row in bench.by_size
        if row.raw_bytes >= _WARM_GROUP and row.kernel != "memcpy"
    ]
    if costs:
        charts.append(
            Chart("Cost by unit size", "ns a raw byte", costs, "mean unit, bytes", joined=True)
        )
    return charts


def _kernel_column(rows: Sequence[Comparison]) -> Column:
    return Column("kernel", "kernel", [row.kernel for row in rows])


def _time_column(rows: Sequence[Speed]) -> Column:
    return Column("ns_per_byte", "ns/B", [row.ns_per_byte for row in rows], "figure")


def _speedup_columns(rows: Sequence[Comparison]) -> list[Column]:
    return [
        Column("speedup", "speed-up", [row.speedup for row in rows], "times"),
        Column("speedup_interval", "95% interval", [_interval(row) for row in rows], "ratios"),
    ]


def _kernels(bench: BenchResult) -> list[Block]:
    rows = bench.results
    method = (
        f"Each kernel (one implementation of a codec) {bench.op}ed the same "
        f"{words.counted(bench.units, 'unit')}, {words.size(bench.raw_bytes)} raw, in "
        f"{bench.processes} processes. A unit is what a server hands a codec in one call. The "
        f"reference, {rows[0].kernel}, is {rows[0].description}."
    )
    table = Table.of(
        f"Time to {bench.op} one raw byte",
        _kernel_column(rows),
        _time_column(rows),
        Column("gb_per_second", "GB/s", [row.gb_per_second for row in rows], "figure"),
        Column("stored_bytes", "stored", [row.stored_bytes for row in rows], "size"),
        *_speedup_columns(rows),
        Column("verdict", "verdict", [row.verdict for row in rows]),
    )
    blocks: list[Block] = [method, table]
    for failure in bench.failures:
        where = f", on {failure.unit}" if failure.unit else ""
        blocks.append(f"{failure.kernel} was not timed, because it {failure.problem}{where}.")
    return blocks


def _breakdown(by: str, rows: Sequence[GroupRow]) -> Table:
    return Table.of(
        f"By {by}",
        Column("group", by, [row.group for row in rows]),
        Column("units", "units", [row.units for row in rows], "number"),
        _kernel_column(rows),
        _time_column(rows),
        Column("share_of_time", "of its time", [row.share_of_time for row in rows], "percent"),
        *_speedup_columns(rows),
    )


def _baseline(baseline: BaselineComparison) -> list[Block]:
    rows = baseline.changes
    verdicts = ["regression" if row.regression else row.verdict for row in rows]
    blocks: list[Block] = [
        Table.of(
            "Now against the baseline",
            _kernel_column(rows),
            *_speedup_columns(rows),
            Column("verdict", "verdict", verdicts),
        ),
        f"Each kernel is measured against {baseline.control} in its own run, so a faster or slower "
        "machine cancels out. A regression is a slow-down of over "
        f"{baseline.threshold_percent:g}%.",
    ]
    if baseline.doubt:
        blocks.append(baseline.doubt)
    if baseline.not_in_baseline:
        blocks.append(f"The baseline lacks {', '.join(baseline.not_in_baseline)}.")
    if baseline.only_in_baseline:
        blocks.append(f"Only the baseline has {', '.join(baseline.only_in_baseline)}.")
    return blocks


def _stages(stages: Stages) -> str:
    parts = ", ".join(f"{stage} {words.percent(share)}" for stage, share in stages.stages.items())
    return (
        f"Decompression by {stages.kernel} takes {words.percent(stages.decompression_share)} of "
        f"this replay's CPU time ({parts}). The first two stages are {stages.reads}. This is the "
        "replay's share, not a server's; `replay profile` measures that."
    )


def _notes(bench: BenchResult, groups: Sequence[GroupRow]) -> list[str]:
    notes = [*scan.notes(bench.input), *bench.notes]
    if any(row.raw_bytes < _WARM_GROUP for row in groups):
        notes.append(f"A group under {words.size(_WARM_GROUP)} is timed mostly on a cold start.")
    if 2 * len(bench.disturbed_processes) > bench.processes:
        notes.append("Other work kept the machine busy, which slows some kernels more than others.")
    if noisy := [row.kernel for row in bench.results if row.verdict == "too noisy"]:
        notes.append(
            f"The run was too noisy to tell {', '.join(noisy)} from {bench.reference}. Try "
            "--rigorous, or a quieter machine."
        )
    return notes


def document(bench: BenchResult) -> Document:
    blocks = [*scan.contents(bench.input), *_charts(bench), *_kernels(bench)]
    groups = {"size": bench.by_size, "relation": bench.by_relation, None: []}[bench.by]
    if bench.by:
        blocks.append(_breakdown(bench.by, groups))
    if bench.baseline:
        blocks += _baseline(bench.baseline)
    if bench.stages:
        blocks.append(_stages(bench.stages))
    return Document(f"Kernels that {bench.op}", _answer(bench), blocks, _notes(bench, groups))
