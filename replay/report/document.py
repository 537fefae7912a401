"""What a result says, apart from how it is shown."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

Format = Callable[[Any], str]


def printable(text: str) -> str:
    """Names come from files and databases; none may steer a terminal or break an XML parser."""
    unsafe = "[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]"
    return re.sub(unsafe, lambda found: ascii(found[0])[1:-1], text)


def number(value: float) -> str:
    return f"{value:,.0f}"


def figure(value: float) -> str:
    """Three significant digits."""
    size = abs(value)
    places = 0 if size >= 100 else 1 if size >= 10 else 2 if size >= 1 else 3 if size >= 0.1 else 4
    return f"{value:,.{places}f}"


def size(value: float) -> str:
    power = min(max(int(abs(value)).bit_length() - 1, 0) // 10, 4)
    unit = ("B", "KiB", "MiB", "GiB", "TiB")[power]
    return f"{figure(value / 1024**power) if power else number(value)} {unit}"


def seconds(value: float) -> str:
    scale, unit = (
        (1, "s") if abs(value) >= 1 else (1e3, "ms") if abs(value) >= 1e-3 else (1e6, "us")
    )
    return f"{figure(value * scale)} {unit}" if value else "0"


def percent(value: float) -> str:
    return "<0.1%" if 0 < value < 0.0005 else f"{value:.1%}"


def seen(share: float) -> str:
    """A share of samples, of which none is not the same as 0%."""
    return percent(share) if share else "none seen"


def times(value: float) -> str:
    return f"{value:.2f}x"


def between(shown: Format) -> Format:
    return lambda interval: f"{shown(interval[0])} to {shown(interval[1])}"


def ratios(interval: Sequence[float]) -> str:
    return f"{interval[0]:.2f}-{interval[1]:.2f}"


@dataclass(frozen=True)
class Column:
    key: str
    header: str
    format: Format | None = None  # None for text, which is set flush left.


@dataclass(frozen=True)
class Table:
    title: str
    columns: Sequence[Column]
    rows: Sequence[dict[str, Any]]

    def cells(self) -> list[list[str]]:
        def cell(column: Column, value: Any) -> str:
            return "-" if value is None else printable((column.format or str)(value))

        return [[cell(c, row.get(c.key)) for c in self.columns] for row in self.rows]


@dataclass(frozen=True)
class Code:
    text: str


@dataclass(frozen=True)
class Point:
    label: str
    value: float
    interval: Sequence[float] | None = None
    series: str = ""
    x: float = 0


@dataclass(frozen=True)
class Chart:
    """Bars by label; points against `x` if `x_label` is given; lines by series if `joined`."""

    title: str
    value_label: str
    points: Sequence[Point]
    x_label: str = ""
    joined: bool = False


@dataclass(frozen=True)
class Flame:
    title: str
    subtitle: str
    stacks: dict[str, int]  # Folded.
    codec_frames: dict[str, str]  # Their directions, by name.
    before: dict[str, int] | None = None  # For a differential graph.


Block = str | Table | Code | Chart | Flame


@dataclass(frozen=True)
class Document:
    title: str
    answer: str
    blocks: list[Block]
    notes: list[str] = field(default_factory=list)
