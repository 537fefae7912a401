"""What each change did to each script."""

from collections.abc import Iterator, Mapping, Sequence

from replay.report.views import profile as profile_view
from replay.results import words
from replay.results.document import Block, Chart, Column, Document, Fact, Point, Section, Table
from replay.results.profile import Share
from replay.results.trial import BASELINE, FileRow, TrialResult, TrialRow

_MOST_TABLES = 20


def _outcome(row: TrialRow | FileRow) -> str:
    figure = words.times(row.speedup)
    interval = words.ratios(row.speedup_interval) if row.speedup_interval else "no interval"
    if row.verdict == "same":
        return f"{row.arm} makes no difference ({figure}, {interval})"
    if row.verdict == "too noisy":
        return f"{row.arm} is too noisy to judge ({figure}, {interval})"
    return f"{row.arm} is {row.verdict}, at {figure} the speed ({interval})"


def _by_script(result: TrialResult) -> dict[str, list[TrialRow]]:
    scripts: dict[str, list[TrialRow]] = {}
    for row in result.results:
        scripts.setdefault(row.script, []).append(row)
    return scripts


def _answer(result: TrialResult) -> str:
    sentences = [
        f"{row.arm} returned other rows than {BASELINE} for {row.script}, so do not rely on its "
        "speed-up."
        for row in result.results
        if row.same_rows is False
    ]
    for script, rows in _by_script(result).items():
        outcomes = [_outcome(row) for row in rows if row.verdict != "reference"]
        sentences.append(f"For {script}, {'; '.join(outcomes)}.")
    sentences.append("Speeds are by the server's CPU, against the data as it is stored now.")
    sentences += [
        f"Against {row.against}, for {row.script}, {_outcome(row)}."
        for row in result.against_first_file
    ]
    if result.sampled:
        sentences.append("They are from a sample of the rows; the notes say what that changes.")
    return " ".join(sentences)


def _costs(rows: Sequence[TrialRow]) -> Table:
    return Table.of(
        "The cost of one transaction",
        Column("script", "script", [row.script for row in rows]),
        Column("arm", "arm", [row.arm for row in rows]),
        Column("cpu_seconds", "server CPU", [row.cpu_seconds for row in rows], "seconds"),
        Column("latency_seconds", "latency", [row.latency_seconds for row in rows], "seconds"),
        Column("speedup", "speed-up", [row.speedup for row in rows], "times"),
        Column("speedup_interval", "95% interval", [r.speedup_interval for r in rows], "ratios"),
        Column("verdict", "verdict", [row.verdict for row in rows]),
        Column("buffers", "buffers", [row.buffers for row in rows], "number"),
        Column("wal_bytes", "WAL", [row.wal_bytes for row in rows], "size"),
    )


def _values(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {method}" for method, count in sorted(counts.items())) or "none"


def _arms(result: TrialResult) -> Table:
    arms = result.arms
    return Table.of(
        "The arms",
        Column("arm", "arm", [arm.arm for arm in arms]),
        Column("size_bytes", "on disk", [arm.size_bytes for arm in arms], "size"),
        Column("load_seconds", "time to load", [arm.load_seconds for arm in arms], "seconds"),
        Column("values", "compressed values", [_values(arm.compressed_values) for arm in arms]),
        Column("change", "what it has", [arm.change for arm in arms]),
    )


def _kernel_proofs(result: TrialResult) -> Iterator[str]:
    for row in result.results:
        if any(row.kernel_calls.values()):
            calls = [f"{words.counted(n, 'time')} to {op}" for op, n in row.kernel_calls.items()]
            yield f"In timing {row.script}, the server called {row.arm} {words.listed(calls)}."


def _share(activity: Share | None) -> float | None:
    return activity.share if activity else None


def _profiles(result: TrialResult) -> Iterator[Block]:
    profiled = [(row, row.profile) for row in result.results if row.profile]
    if not profiled:
        return
    profiles = [profile for _, profile in profiled]
    yield Table.of(
        "Shares of the server's CPU, from separate runs under perf",
        Column("script", "script", [row.script for row, _ in profiled]),
        Column("arm", "arm", [row.arm for row, _ in profiled]),
        Column(
            "decompression", "decompression", [_share(p.decompression) for p in profiles], "seen"
        ),
        Column("fetching", "fetching chunks", [_share(p.fetching) for p in profiles], "seen"),
        Column("compression", "compression", [_share(p.compression) for p in profiles], "seen"),
    )
    before = {row.script: profile for row, profile in profiled if row.arm == BASELINE}
    for row, profile in profiled:
        if row.arm == BASELINE or row.script not in before:
            yield profile_view.flame(profile, f"{row.script} in the arm {row.arm}")
        else:
            title = f"{row.script}, from {BASELINE} to {row.arm}"
            yield profile_view.difference(before[row.script], profile, title)


def _what_was_run(result: TrialResult) -> Section:
    scripts = result.scripts
    tables = sorted(result.tables, key=lambda table: -table.source_bytes)[:_MOST_TABLES]
    which = "The largest tables" if len(result.tables) > _MOST_TABLES else "The tables"
    compared = {row.script for row in result.results if row.same_rows is not None}
    blocks: list[Block] = [
        Table.of(
            f"{which} that were copied",
            Column("table", "table", [table.table for table in tables]),
            Column("source_bytes", "in the source", [t.source_bytes for t in tables], "size"),
            Column("rows", "rows copied", [table.rows for table in tables], "number"),
            Column("share", "of all", [table.share for table in tables], "percent"),
        ),
        Table.of(
            "The scripts",
            Column("script", "script", [script.script for script in scripts]),
            Column("rounds", "rounds", [script.rounds for script in scripts], "number"),
            Column(
                "transactions", "transactions a round", [s.transactions for s in scripts], "number"
            ),
            Column("writes", "writes", ["yes" if s.writes else "no" for s in scripts]),
            Column(
                "compared",
                "rows compared",
                ["yes" if s.script in compared else "no" for s in scripts],
            ),
        ),
    ]
    return Section("What was copied and run", blocks if tables else blocks[1:])


def document(result: TrialResult) -> Document:
    others = [row for row in result.results if row.verdict != "reference"]
    points = [Point(row.script, row.speedup, row.speedup_interval, row.arm) for row in others]
    blocks: list[Block] = [
        _costs(result.results),
        Chart(
            "Speed-up by the server's CPU", f"times the speed of {BASELINE}", points, marks_one=True
        ),
        _arms(result),
        *_kernel_proofs(result),
        *_profiles(result),
        _what_was_run(result),
    ]
    facts = [
        Fact("Left out", f"{each.arm} cannot hold this data: {each.reason}.")
        for each in result.failed_arms
    ]
    title = f"A trial on PostgreSQL {result.postgres}"
    return Document(title, _answer(result), blocks, result.notes, facts)
