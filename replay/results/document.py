"""What a result says, apart from how it is shown. Views and studies both build these."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self

from msgspec import Struct, field

from replay.results.base import Interval

# How a number is written. The plural forms are for intervals.
Format = Literal[
    "number", "figure", "plain", "size", "seconds", "percent", "seen", "times",
    "figures", "sizes", "durations", "percents", "ratios",
]  # fmt: skip
INTERVAL_FORMATS = ("figures", "sizes", "durations", "percents", "ratios")

Cell = str | bool | int | float | Interval | None


@dataclass(frozen=True)
class Column:
    key: str  # Its name in CSV and in a stored table.
    header: str
    values: Sequence[Cell]
    format: Format | None = None  # None for text, which is set flush left.


class Heading(Struct, array_like=True, omit_defaults=True):
    key: str
    header: str
    format: Format | None = None

    def fits(self, cell: Cell) -> bool:
        if cell is None or self.format is None:
            return True
        return isinstance(cell, list if self.format in INTERVAL_FORMATS else int | float)


def _tells_nothing(column: Column) -> bool:
    """Whether these are the intervals of figures that are all exact."""
    intervals = [cell for cell in column.values if isinstance(cell, list)]
    return len(intervals) == len(column.values) > 0 and all(low == high for low, high in intervals)


class Table(Struct):
    title: str = field(name="table")
    columns: list[Heading]
    rows: list[dict[str, Cell]]

    def __post_init__(self) -> None:
        if not self.columns:
            raise ValueError("a table needs a column")
        for column in self.columns:
            if not all(column.fits(row.get(column.key)) for row in self.rows):
                raise ValueError(f"the column {column.key} cannot be written as {column.format}")

    @classmethod
    def of(cls, title: str, *columns: Column) -> Self:
        shown = [column for column in columns if not _tells_nothing(column)]
        keys = [column.key for column in shown]
        rows = zip(*(column.values for column in shown), strict=True)
        return cls(
            title,
            [Heading(column.key, column.header, column.format) for column in shown],
            [dict(zip(keys, row, strict=True)) for row in rows],
        )


class Point(Struct, array_like=True, omit_defaults=True):
    label: str
    value: float
    interval: Interval | None = None
    series: str = ""
    x: float = 0


class Chart(Struct, omit_defaults=True):
    """Bars by label; points against `x` if `x_label` is given; lines by series if `joined`."""

    title: str = field(name="chart")
    value_label: str = field(name="unit")
    points: list[Point]
    x_label: str = ""
    joined: bool = False
    marks_one: bool = False  # The values are ratios, so a line shows where "no change" is.


class Code(Struct):
    """SQL or a command, which a page gives a button to copy."""

    text: str


class Flame(Struct):
    title: str
    subtitle: str
    stacks: dict[str, int]  # Folded.
    codec_frames: dict[str, str]  # Their directions, by name.
    before: dict[str, int] | None = None  # For a differential graph.


class Section(Struct):
    """Detail, which a page folds away. A terminal may leave it out, and then names it."""

    title: str
    blocks: "list[Block]"
    in_terminal: bool = True


Block = str | Table | Code | Chart | Flame | Section


class Fact(Struct):
    """One labelled line of the summary that follows the answer, such as "Risk"."""

    label: str
    text: str


class Document(Struct):
    title: str
    answer: str
    blocks: list[Block]
    notes: list[str] = []
    facts: list[Fact] = []
