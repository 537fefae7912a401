"""Kernels side by side."""

from replay.report.document import (
    Block,
    Chart,
    Column,
    Document,
    Point,
    Table,
    figure,
    number,
    percent,
    ratios,
    size,
    times,
)
from replay.report.views import scan
from replay.system.files import Json

_WARM_GROUP = 64 << 10  # In a smaller group, the time is mostly that of a cold start.
_KERNEL = Column("kernel", "kernel")
_SPEED = [Column("speedup", "speed-up", times), Column("speedup_interval", "95% interval", ratios)]
_NANOSECONDS = Column("ns_per_byte", "ns/B", figure)
_VERDICT = Column("verdict", "verdict")


def _compared(row: Json, against: str) -> str:
    caveat = {"same": ", which is no difference", "too noisy": ", too noisy to tell apart"}
    return (
        f"{times(row['speedup'])} the speed of {against} "
        f"(95% interval {ratios(row['speedup_interval'])}){caveat.get(row['verdict'], '')}"
    )


def _answer(bench: Json) -> str:
    reference, *others = bench["results"]
    said = [f"{failure['kernel']} failed its check." for failure in bench["failures"]]
    changes = bench["baseline"]["changes"] if bench["baseline"] else []
    said += [
        f"Regression: {change['kernel']} takes {1 / change['speedup'] - 1:.0%} longer than in "
        "the baseline."
        for change in changes
        if change["regression"]
    ]
    if pairs := bench["against_first_file"]:
        said += [f"{row['kernel']} runs at {_compared(row, row['against'])}." for row in pairs]
    elif rivals := [row for row in others if row["kernel"] != "memcpy"] or others:
        best = max(rivals, key=lambda row: row["speedup"])
        fastest = ", the fastest other kernel," * (len(rivals) > 1)
        said.append(
            f"{best['kernel']}{fastest} {bench['op']}es this input at "
            f"{_compared(best, reference['kernel'])}."
        )
    else:
        said.append(f"{reference['kernel']} takes {figure(reference['ns_per_byte'])} ns a byte.")
    return " ".join(said)


def _charts(bench: Json) -> list[Block]:
    rows = [row for row in bench["results"] if row["kernel"] != "memcpy"]
    label = f"speed-up over {bench['reference']}"
    points = [
        Point(
            r["kernel"],
            r["speedup"],
            r["speedup_interval"],
            x=100 * r["stored_bytes"] / bench["raw_bytes"],
        )
        for r in rows
    ]
    charts: list[Block] = [
        Chart("Speed by kernel", label, points),
        Chart("Size against speed", label, points, "stored size, % of raw"),
    ]
    sized = (row for row in bench["by_size"] if row["raw_bytes"] >= _WARM_GROUP)
    if by_size := [row for row in sized if row["kernel"] != "memcpy"]:
        costs = [
            Point(
                "",
                row["ns_per_byte"],
                row["ns_per_byte_interval"],
                row["kernel"],
                row["raw_bytes"] / row["units"],
            )
            for row in by_size
        ]
        charts.append(Chart("Cost by unit size", "ns a raw byte", costs, "mean unit, bytes", True))
    return charts


def _stages(stages: Json) -> str:
    parts = ", ".join(f"{stage} {percent(share)}" for stage, share in stages["stages"].items())
    return (
        f"Decompression by {stages['kernel']} is {percent(stages['decompression_share'])} of this "
        f"replay ({parts}), where read and check mean {stages['reads']}. That is the replay's "
        "share, not a server's, which `replay profile` measures."
    )


def _baseline(baseline: Json) -> list[Block]:
    title = (
        f"Against the baseline, by each run's ratio to {baseline['control']} "
        f"(a regression is over {baseline['threshold_percent']:g}% slower)"
    )
    rows = [c | {"verdict": "regression"} if c["regression"] else c for c in baseline["changes"]]
    blocks: list[Block] = [Table(title, [_KERNEL, *_SPEED, _VERDICT], rows)]
    for key, where in (("not_in_baseline", "Not"), ("only_in_baseline", "Only")):
        if baseline[key]:
            blocks.append(f"{where} in the baseline: {', '.join(baseline[key])}.")
    return blocks


def document(bench: Json) -> Document:
    rows = bench["results"]
    title = (
        f"{bench['op'].capitalize()} {bench['units']:,} units, {size(bench['raw_bytes'])} raw, in "
        f"{bench['processes']} processes; speed-ups are over {rows[0]['kernel']}, "
        f"{rows[0]['description']}"
    )
    columns = [
        _KERNEL,
        _NANOSECONDS,
        Column("gb_per_second", "GB/s", figure),
        Column("stored_bytes", "stored", size),
        *_SPEED,
        _VERDICT,
    ]
    blocks = [*scan.contents(bench["input"]), *_charts(bench), Table(title, columns, rows)]
    for failure in bench["failures"]:
        where = f", on {failure['unit']}" if failure["unit"] else ""
        blocks.append(f"{failure['kernel']} gets no time: it {failure['problem']}{where}.")
    if bench["by"]:
        share = Column("share_of_time", "of its time", percent)
        groups = [Column("group", bench["by"]), Column("units", "units", number)]
        columns = [*groups, _KERNEL, _NANOSECONDS, share, *_SPEED]
        blocks.append(Table(f"By {bench['by']}", columns, bench[f"by_{bench['by']}"]))
    blocks += _baseline(bench["baseline"]) if bench["baseline"] else []
    blocks += [_stages(bench["stages"])] if bench["stages"] else []
    notes = [*scan.notes(bench["input"]), *bench["notes"]]
    if bench["by"] and any(r["raw_bytes"] < _WARM_GROUP for r in bench[f"by_{bench['by']}"]):
        notes.append(f"A group under {size(_WARM_GROUP)} is timed mostly on a cold start.")
    if noisy := [row["kernel"] for row in rows if row["verdict"] == "too noisy"]:
        notes.append(
            f"The run was too noisy to tell {', '.join(noisy)} from {bench['reference']}; try "
            "--rigorous, or a quieter machine."
        )
    return Document(f"Kernels that {bench['op']}", _answer(bench), blocks, notes)
