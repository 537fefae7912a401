"""What another setting would change. The plan comes first, and the detail folds away."""

from collections.abc import Sequence

from replay.report.views import advise_summary, advise_wal, scan
from replay.results import words
from replay.results.advise import (
    AdviseResult,
    ColumnAdvice,
    Projection,
    TableAdvice,
    method_name,
    rough_migration,
)
from replay.results.advise_recommendation import LOCK_TIMEOUT, Recommendation
from replay.results.document import Block, Chart, Code, Column, Document, Point, Section, Table

_SHOWN_TABLES = 10
_SHOWN_COLUMNS = 20
_SHOWN_REASONS = 8
_SHOWN_STATEMENTS = 10
_FOLDED_REASONS = 100
_FOLDED_STATEMENTS = 200


def _change_to(table: TableAdvice) -> str:
    methods = [method_name(method) for method in dict.fromkeys(table.changes.values())]
    return ", ".join(methods) or "no change"


def _table_label(table: TableAdvice) -> str:
    if table.partitions:
        return f"{table.table} ({words.counted(table.partitions, 'partition')})"
    return table.table


def _plan(tables: Sequence[TableAdvice], since: str | None) -> Table:
    shown, rest = tables[:_SHOWN_TABLES], tables[_SHOWN_TABLES:]
    groups = [[table] for table in shown]
    names, changes = list(map(_table_label, shown)), list(map(_change_to, shown))
    if rest:
        groups.append(list(rest))
        names.append(words.counted(len(rest), "more table"))
        changing = sum(bool(table.changes) for table in rest)
        changes.append(f"in {changing:,} of them" if changing else "no change")
    if len(tables) > 1:
        groups.append(list(tables))
        names.append("total")
        changes.append("")
    period = f"since {since[:10]}" if since else "as the server has counted them"
    return Table.of(
        f"Size on disk (heap and TOAST), and the large values read and written {period}",
        Column("table", "table, busiest first", names),
        Column("change", "change", changes),
        Column("now", "now", [sum(t.now.total_bytes for t in g) for g in groups], "size"),
        Column("after", "after", [sum(t.after.total_bytes for t in g) for g in groups], "size"),
        Column("read", "read", [sum(t.read_bytes for t in g) for g in groups], "size"),
        Column("written", "written", [sum(t.written_bytes for t in g) for g in groups], "size"),
    )


def _alters(advice: AdviseResult) -> list[str]:
    return [line for each in advice.recommendations if each.table for line in each.sql]


def _every_alter(advice: AdviseResult) -> list[Block]:
    alters = _alters(advice)
    fits = _SHOWN_STATEMENTS < len(alters) <= _FOLDED_STATEMENTS
    return [Code("\n".join([LOCK_TIMEOUT, *alters]))] if fits else []


def _sql(advice: AdviseResult) -> list[Block]:
    changes = [each for each in advice.recommendations if each.change_to]
    on_columns = _alters(advice)
    shown = on_columns[:_SHOWN_STATEMENTS]
    if len(on_columns) > len(shown):
        shown.append(f"-- This is only the start: --sql FILE writes all {len(on_columns):,}.")
    if shown:
        shown.insert(0, LOCK_TIMEOUT)
    scripts = [shown, *(each.sql for each in changes if not each.table)]
    blocks: list[Block] = [Code("\n".join(lines)) for lines in scripts if lines]
    if blocks:
        blocks.insert(0, "This SQL has not been run.")
    if advice.script:
        blocks.append(
            f"The migration of the tables is in {advice.script}. Read it, and run it with "
            "`psql -f` as their owner."
        )
    elif any(each.table and each.change_to != "none" for each in changes):
        blocks.append(
            "A new setting reaches only new values. VACUUM FULL, CLUSTER and copying a table all "
            "keep the old method; --sql FILE writes a script that rewrites the old values."
        )
    return blocks


def _verdict(each: Recommendation) -> str:
    if each.change_to:
        verdict = f"change to {method_name(each.change_to)}"
    else:
        verdict = "no change" if each.decided else "no advice"
    reason = each.reason if each.reason.endswith(".") else f"{each.reason}."  # As in 0.1.0.
    return f"{each.subject}: {verdict}. {reason}"


def _reasons(advice: AdviseResult) -> tuple[list[Block], list[Block]]:
    """The first few of each sort, and the rest."""
    columns = [each for each in advice.recommendations if each.table]
    changing = [_verdict(each) for each in columns if each.change_to]
    staying = [_verdict(each) for each in columns if not each.change_to]
    others = [_verdict(each) for each in advice.recommendations if not each.table]
    kept = [
        f"The script does not rewrite the old values of {table.table}.{column}: {reason}."
        for table in advice.tables
        for column, reason in table.not_rewritten.items()
    ]
    sorts = (changing, others, kept, staying)
    first: list[Block] = [reason for sort in sorts for reason in sort[:_SHOWN_REASONS]]
    rest: list[Block] = [reason for sort in sorts for reason in sort[_SHOWN_REASONS:]]
    if len(rest) > _FOLDED_REASONS:
        rest[_FOLDED_REASONS:] = [f"--json has {len(rest) - _FOLDED_REASONS:,} more."]
    return first, rest


def _sizes_by_method(tables: Sequence[TableAdvice]) -> list[Block]:
    rows = [
        (table.table, label, size)
        for table in tables[:_SHOWN_TABLES]
        for label, size in (
            ("now", table.now),
            ("after the plan", table.after),
            *((f"all {method_name(method)}", size) for method, size in table.by_method.items()),
        )
    ]
    return [
        Table.of(
            "Heap and TOAST table; every size but today's is that of a freshly loaded table",
            Column("table", "table", [name for name, _, _ in rows]),
            Column("state", "state", [label for _, label, _ in rows]),
            Column("heap_bytes", "heap", [size.heap_bytes for _, _, size in rows], "size"),
            Column("toast_bytes", "TOAST", [size.toast_bytes for _, _, size in rows], "size"),
            Column("total_bytes", "total", [size.total_bytes for _, _, size in rows], "size"),
        )
    ]


def _method_label(column: ColumnAdvice, method: str) -> str:
    is_now = method == column.current and not column.mixed
    return f"{method_name(method)} (now)" if is_now else method_name(method)


def _column_remarks(columns: Sequence[ColumnAdvice]) -> list[str]:
    remarks = []
    if mixed := [f"{c.label} ({words.size(c.stored_bytes)})" for c in columns if c.mixed]:
        remarks.append(f"These are stored under several methods now: {words.listed(mixed)}.")
    if wide := [column.label for column in columns if column.depends_on_row]:
        remarks.append(
            "Small values are compressed only if the rest of their row is wide, so the intervals "
            f"of these run from all of them compressed to none: {words.listed(wide)}."
        )
    if wasteful := [column.label for column in columns if column.gains_nothing]:
        remarks.append(f"These pay for compression and gain nothing: {words.listed(wasteful)}.")
    return remarks


def _columns(columns: Sequence[ColumnAdvice]) -> list[Block]:
    rows = [(column, method) for column in columns[:_SHOWN_COLUMNS] for method in column.by_method]
    outcomes = [column.by_method[method] for column, method in rows]
    title = "CPU is the codec's time alone, to write or read each value once"
    if len(columns) > _SHOWN_COLUMNS:
        title = f"The first {_SHOWN_COLUMNS} of {len(columns):,} columns. {title}"
    intervals = [outcome.stored_bytes_interval for outcome in outcomes]
    table = Table.of(
        title,
        Column("name", "column or file", [column.label for column, _ in rows]),
        Column("method", "method", [_method_label(column, method) for column, method in rows]),
        Column("values", "large values", [column.values for column, _ in rows], "number"),
        Column("stored_bytes", "stored", [outcome.stored_bytes for outcome in outcomes], "size"),
        Column("stored_bytes_interval", "95% interval", intervals, "sizes"),
        Column("write_seconds", "CPU to write", [o.write_seconds for o in outcomes], "seconds"),
        Column("read_seconds", "CPU to read", [o.read_seconds for o in outcomes], "seconds"),
    )
    return [table, *_column_remarks(columns)]


def _projection(projection: Projection) -> list[Block]:
    rows, remarks = projection.rows, list(projection.left_out)
    if not rows:
        why = (
            projection.doubt or "it shows no work that a change to this input is known to speed up"
        )
        return [f"No projection can be made from the profile: {why}.", *remarks]
    if projection.doubt:
        remarks.append(f"The profile's shares may be too low: {projection.doubt}.")
    if projection.unmatched_share >= 0.005:
        share = words.percent(projection.unmatched_share)
        remarks.append(
            f"In all, {share} of the profile is in codecs and is taken to stay as it is."
        )
    names = ["no compression" if row.codec == "none" else row.codec for row in rows]
    points = [Point(n, r.speedup, r.speedup_interval) for n, r in zip(names, rows, strict=True)]
    table = Table.of(
        f"Projection, not a measurement, of {projection.denominator}. It counts the codec's time "
        "and the fetching of more TOAST chunks, but no disk I/O and no cost of writing more bytes",
        Column("codec", "with", names),
        Column("share", "share affected", [row.share for row in rows], "percent"),
        Column("time_ratio", "its time, against now", [row.time_ratio for row in rows], "times"),
        Column("speedup", "projected speed-up", [row.speedup for row in rows], "times"),
        Column("speedup_interval", "95% interval", [r.speedup_interval for r in rows], "ratios"),
    )
    return [table, Chart("Projected speed-up", "times", points, marks_one=True), *remarks]


def _details(advice: AdviseResult) -> list[Section]:
    """With a plan by table, the terminal leaves out the tables that it was drawn from."""
    has_plan = bool(advice.tables)
    columns = [column for table in advice.tables for column in table.columns] or advice.columns
    projection = _projection(advice.projection) if advice.projection else []
    reasons, more_reasons = _reasons(advice)
    sections = [
        Section("Reasons", reasons),
        Section("More reasons", more_reasons, in_terminal=False),
        Section("Every ALTER TABLE", _every_alter(advice), in_terminal=False),
        Section("Projection from the profile", projection),
        Section("WAL under each setting", advise_wal.blocks(advice.wal) if advice.wal else []),
        Section(
            "Tables under each method", _sizes_by_method(advice.tables) if has_plan else [], False
        ),
        Section("Columns under each method", _columns(columns) if columns else [], not has_plan),
        Section("Where the WAL comes from", scan.wal_accounts(advice.input.wal), in_terminal=False),
        Section("What was read", scan.contents(advice.input), not advice.database),
    ]
    return [section for section in sections if section.blocks]


def document(advice: AdviseResult) -> Document:
    blocks: list[Block] = []
    if advice.tables:
        blocks.append(_plan(advice.tables, advice.statistics_since))
    if rough := [table.table for table in advice.tables if table.after_is_rough]:
        blocks.append(
            f"The size after is rough for {words.listed(rough)}. It depends on smaller values that "
            "are not compressed today, and so were not sampled. `replay trial` measures it."
        )
    if rough := [table.table for table in advice.tables if table.migration_is_rough]:
        blocks.append(rough_migration(rough))
    blocks += [*_sql(advice), *_details(advice)]
    return Document(
        f"Compression advice for {advice.database}" if advice.database else "Compression advice",
        advise_summary.answer(advice),
        blocks,
        [*scan.notes(advice.input), *advice.notes],
        advise_summary.facts(advice),
    )
