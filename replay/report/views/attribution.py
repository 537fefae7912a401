"""The queries and tables that a server's TOAST work belongs to."""

from collections.abc import Iterator

from replay.results.attribution import Attribution, QueryCost, Reads, Repeats, TableReads
from replay.results.document import Block, Code, Column, Section, Table
from replay.results.profile import ProfileResult
from replay.results.words import counted, listed, percent, size

_SHOWN_ROWS = 10
_SHOWN_TEXT = 200
_MANY_REPEATS = 0.25  # Of the reads of a query or of a column.
_NOTABLE_SHARE = 0.01  # Of the server's CPU. Repeats that cost less are not worth a rewrite.


def _text(row: QueryCost, length: int = _SHOWN_TEXT) -> str | None:
    if row.query is None or len(row.query) <= length:
        return row.query
    return f"{row.query[:length]} ..."


def _shown_queries(rows: list[QueryCost]) -> list[QueryCost]:
    """Those that spend most on TOAST, and always the busiest, which may spend nothing on it."""
    busiest = max(rows, key=lambda row: row.cpu_share)
    shown = rows[:_SHOWN_ROWS]
    return shown if busiest in shown else [*shown, busiest]


def _reading_share(row: QueryCost) -> float:
    return row.toast_share - (row.compression_share or 0)


def _uncounted_share(profile: ProfileResult) -> float:
    """Of the server's CPU: the reading of queries that never ran while reads were counted."""
    return sum(_reading_share(r) for r in profile.by_query if not (r.tables or r.detoastings))


def headline(profile: ProfileResult) -> list[str]:
    """Sentences for the profile's answer."""
    sentences = []
    if profile.by_query and (top := profile.by_query[0]).toast_share:
        name = f'"{_text(top, 80)}"' if top.query else f"query {top.query_id}"
        sentences.append(
            f"The query that spends most on TOAST is {name}; that work is "
            f"{percent(top.toast_share)} of the server's CPU."
        )
        if top.repeated >= _MANY_REPEATS:
            sentences.append(f"{top.repeated:.0%} of its reads repeat an earlier one.")
    reading = sum(found.share or 0 for found in (profile.decompression, profile.fetching) if found)
    if _uncounted_share(profile) < reading / 3 and profile.by_table and profile.attribution:
        table = profile.by_table[0]
        if table.bytes >= profile.attribution.unplaced.bytes:
            sentences.append(f"Most bytes are read from {table.table}.")
    return sentences


def _queries(rows: list[QueryCost], summary: Attribution) -> list[Block]:
    shown = _shown_queries(rows)
    numbers = Column("number", "#", [str(number + 1) for number in range(len(shown))])
    shares = Table.of(
        "By query, as shares of all the server's CPU",
        numbers,
        Column("cpu_share", "CPU", [row.cpu_share for row in shown], "percent"),
        Column("decompression", "decompression", [r.decompression_share for r in shown], "seen"),
        Column("fetching", "fetching", [row.fetching_share for row in shown], "seen"),
        Column("compression", "compression", [row.compression_share for row in shown], "seen"),
        Column(
            "repeated",
            "repeated",
            [r.repeated if r.detoastings else None for r in shown],
            "percent",
        ),
    )
    texts = Table.of(
        "The queries",
        numbers,
        Column("query_id", "query id", [str(row.query_id) for row in shown]),
        Column("query", "text", [_text(row) for row in shown]),
    )
    intervals = Table.of(
        "95% intervals by query",
        numbers,
        Column("cpu", "CPU", [row.cpu_interval for row in shown], "percents"),
        Column(
            "decompression", "decompression", [r.decompression_interval for r in shown], "percents"
        ),
        Column("fetching", "fetching", [row.fetching_interval for row in shown], "percents"),
        Column("compression", "compression", [r.compression_interval for r in shown], "percents"),
    )
    rest = [f"Work outside queries has {percent(summary.outside_queries_share)} of the CPU."]
    if summary.unknown_query_share:
        rest.append(f"Statements without a known id have {percent(summary.unknown_query_share)}.")
    if others := [row for row in rows if row not in shown]:
        share = percent(sum(row.cpu_share for row in others))
        rest.append(f"The JSON has {counted(len(others), 'more query', 'more queries')} ({share}).")
    return [shares, texts, intervals, " ".join(rest), *_repeats(shown)]


def _rewritten_from(repeats: Repeats) -> str:
    """A FROM clause in which `once.copy` stands for the column."""
    return f"FROM {repeats.table}, LATERAL (SELECT {repeats.copy} AS copy OFFSET 0) AS once"


def _rewrites(notable: list[tuple[int, Repeats]]) -> Iterator[Block]:
    for number, each in notable:
        if each.copy:
            yield f"In #{number}, write once.copy for {each.column}, and read the table like this:"
            yield Code(_rewritten_from(each))
    if any(each.copy for _, each in notable):
        yield (
            "That gives the same rows, and reads each value once. Keep a condition that an index "
            "serves on the column itself. The rewrite does not help where the repeats come from "
            "separate statements of a function, or from a join that comes back to the same row."
        )
    if types := sorted({each.type for _, each in notable if each.type and not each.copy}):
        yield f"We know no rewrite that helps a column of type {' or '.join(types)}."
    if any(each.type is None for _, each in notable):
        yield "A rewrite depends on the column's type, so none is shown for an unknown column."


def _repeats(shown: list[QueryCost]) -> list[Block]:
    notable = [
        (number, each)
        for number, row in enumerate(shown, 1)
        for each in row.repeats
        if each.cpu_share >= _NOTABLE_SHARE and 1 - 1 / each.reads_a_value >= _MANY_REPEATS
    ]
    if not notable:
        return []
    rows = [each for _, each in notable]
    return [
        "PostgreSQL fetches and decompresses a value again for each mention of its column.",
        Table.of(
            "Values that are read whole several times in one execution",
            Column("number", "#", [str(number) for number, _ in notable]),
            Column("table", "table", [row.table or "unknown" for row in rows]),
            Column("column", "column", [row.column or "unknown" for row in rows]),
            Column("type", "type", [row.type for row in rows]),
            Column("reads_a_value", "reads of each", [r.reads_a_value for r in rows], "figure"),
            Column("cpu_share", "CPU in repeats", [row.cpu_share for row in rows], "percent"),
        ),
        *_rewrites(notable),
    ]


def _reads_table(title: str, names: list[Column], rows: list[Reads]) -> Table:
    columns = [
        Column("whole_values", "read whole", [row.whole_values for row in rows], "number"),
        Column("whole_bytes", "bytes", [row.whole_bytes for row in rows], "size"),
    ]
    if any(row.prefix_values for row in rows):
        columns += [
            Column("prefix_values", "as a prefix", [row.prefix_values for row in rows], "number"),
            Column("prefix_bytes", "bytes", [row.prefix_bytes for row in rows], "size"),
        ]
    if any(row.copied_values for row in rows):
        columns += [
            Column("copied_values", "copied", [row.copied_values for row in rows], "number"),
            Column("copied_bytes", "bytes", [row.copied_bytes for row in rows], "size"),
        ]
    repeated = Column("repeated", "repeated", [row.repeated for row in rows], "percent")
    return Table.of(title, *names, *columns, repeated)


def _tables(rows: list[TableReads]) -> list[Block]:
    shown = rows[:_SHOWN_ROWS]
    has_several_databases = len({row.database for row in rows if row.database}) > 1

    def names(tables: list[TableReads]) -> list[Column]:
        table = Column("table", "table", [row.table for row in tables])
        database = Column("database", "database", [row.database for row in tables])
        return [database, table] if has_several_databases else [table]

    def known_columns(row: TableReads) -> str | None:
        return listed([each.column or "unknown" for each in row.columns]) if row.database else None

    column_names = Column("columns", "columns", [known_columns(row) for row in shown])
    blocks: list[Block] = [
        _reads_table(
            "By table: large values that were read", [*names(shown), column_names], [*shown]
        )
    ]
    if parts := [(row, each) for row in shown if len(row.columns) > 1 for each in row.columns]:
        column = Column("column", "column", [each.column or "unknown" for _, each in parts])
        headings = [*names([row for row, _ in parts]), column]
        by_column = _reads_table("By column", headings, [each for _, each in parts])
        blocks.append(Section("Tables with several columns", [by_column]))
    return blocks


def _about_reads(profile: ProfileResult, summary: Attribution) -> str:
    uncounted = _uncounted_share(profile)
    if not (profile.by_table or summary.unplaced.values or uncounted):
        return "No read of a compressed or out-of-line value was seen."
    sentences = [f"These are the reads of {summary.seconds:.1f} s."]
    if summary.counted_part < 0.99:
        sentences.append(
            f"To spare the server, they were counted for {summary.counted_part:.0%} of that time "
            "and scaled up. The counts are rough for a query whose runs differ much."
        )
    if uncounted >= _NOTABLE_SHARE:
        sentences.append(
            f"Queries whose fetching and decompression take {percent(uncounted)} of the CPU never "
            "ran while reads were counted, so their tables are missing; give a longer --duration."
        )
    if len(profile.by_table) > _SHOWN_ROWS:
        sentences.append(f"The JSON has all {len(profile.by_table):,} tables.")
    if summary.unplaced.values:
        sentences.append(
            f"The table is unknown for {counted(summary.unplaced.values, 'value')} "
            f"({size(summary.unplaced.bytes)}). That happens when a value in a row has passed "
            "through a sort, a hash or a cache, and when a table was dropped or has no known name."
        )
    return " ".join(sentences)


def blocks(profile: ProfileResult) -> list[Block]:
    if profile.attribution is None:
        return []
    by_query = _queries(profile.by_query, profile.attribution) if profile.by_query else []
    by_table = _tables(profile.by_table) if profile.by_table else []
    return [*by_query, *by_table, _about_reads(profile, profile.attribution)]
