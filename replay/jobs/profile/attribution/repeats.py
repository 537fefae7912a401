"""The columns that a query reads whole again and again, and how it could read each once.

Reads of a prefix are left out. A copy needs the whole value, which costs more than they do.
"""

from collections import defaultdict
from collections.abc import Sequence

from replay.jobs.profile.attribution.reads import Read
from replay.jobs.profile.attribution.records import Access
from replay.jobs.profile.attribution.rows import Attribute
from replay.jobs.profile.attribution.tables import Placed, Table
from replay.results.attribution import Repeats

# Not json, whose operators spend their time parsing: a copy makes its queries slower.
_COPIES = {
    "jsonb": "{0} #> '{{}}'",
    "text": "{0} || ''",
    "character varying": "{0} || ''",
    "bytea": "{0} || ''",
}
_ARRAY_COPY = "CASE WHEN {0} IS NOT NULL THEN {0} || '{{}}' END"


def _copy_sql(column: Attribute) -> str | None:
    form = _ARRAY_COPY if column.type.endswith("[]") else _COPIES.get(column.type)
    return form and form.format(column.quoted_name)


def _cost(reads: Sequence[Read]) -> float:
    return sum(read.weight * read.read_bytes for read in reads)


def of_query(placed: Sequence[Placed], reading_share: float) -> list[Repeats]:
    """`reading_share` is the server's CPU that fetching and decompressing all of `placed` took."""
    whole: defaultdict[tuple[Table | None, Attribute | None], list[Read]] = defaultdict(list)
    for read, table, column in placed:
        if read.access == Access.WHOLE and not read.is_statistics:
            whole[table, column].append(read)
    all_cost, rows = _cost([each.read for each in placed]), []
    for (table, column), reads in whole.items():
        repeats = [read for read in reads if read.repeats_whole]
        values = sum(read.weight for read in reads if not read.repeats_whole)
        if repeats and values:
            rows.append(
                Repeats(
                    table=table.name if table else None,
                    column=column.name if column else None,
                    type=column.type if column else None,
                    reads_a_value=sum(read.weight for read in reads) / values,
                    cpu_share=reading_share * _cost(repeats) / all_cost,
                    copy=_copy_sql(column) if column else None,
                )
            )
    return sorted(rows, key=lambda row: -row.cpu_share)
