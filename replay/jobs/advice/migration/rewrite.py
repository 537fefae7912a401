"""Which values of a column are stored again, and the SQL that finds them and does it."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from replay.jobs.advice.statements import quoted
from replay.model.server_facts import ColumnFacts
from replay.model.summary import Group, Summary, Totals
from replay.model.units import LARGE_VALUE, Kind, Origin

Stored = Mapping[Group, Totals]  # The large values of one column, by kind and method.


@dataclass(frozen=True)
class Rewrite:
    column: ColumnFacts
    method: str
    # Large uncompressed values are old too. Those that do not compress cannot be told from them.
    takes_uncompressed: bool
    tuple_target: int

    def takes(self, method: str) -> bool:
        return method != self.method and (method != "none" or self.takes_uncompressed)

    @property
    def is_old_sql(self) -> str:
        name = quoted(self.column.column)
        method = f"pg_column_compression({name})"
        if self.method == "none":
            return f"{method} IS NOT NULL"
        if not self.takes_uncompressed:
            return f"{method} <> '{self.method}'"
        is_large = f"pg_column_size({name}) > {max(LARGE_VALUE, self.tuple_target)}"
        return f"coalesce({method} <> '{self.method}', {is_large})"

    @property
    def assignment_sql(self) -> str:
        """The server decompresses whatever it puts into an array, and calls no code of its type.

        An array cannot be an element, but joining it to null returns it whole, with its bounds.
        """
        name = quoted(self.column.column)
        copy = f"pg_catalog.array_cat({name}, NULL)"
        if not self.column.is_array:
            copy = f"(ARRAY[{name}])[1]"
        return f"{name} = CASE WHEN {self.is_old_sql} THEN {copy} ELSE {name} END"


def stored_by_column(summary: Summary) -> dict[Origin, dict[Group, Totals]]:
    stored: dict[Origin, dict[Group, Totals]] = defaultdict(dict)
    for group, totals in summary.groups.items():
        if group.kind != Kind.page_image.name:
            stored[group.origin][group] = totals
    return stored


def backward(rewrite: Rewrite, stored: Stored) -> Rewrite:
    """To the method that most of the rewritten bytes had."""
    raw_bytes: dict[str, float] = defaultdict(float)
    for group, totals in stored.items():
        if rewrite.takes(group.method):
            raw_bytes[group.method] += totals.raw_bytes
    method = max(raw_bytes, key=raw_bytes.__getitem__, default=rewrite.column.method)
    if method == "none" and rewrite.column.method != rewrite.method:
        method = rewrite.column.method  # The old setting left them uncompressed, and will again.
    return Rewrite(rewrite.column, method, rewrite.method == "none", rewrite.tuple_target)
