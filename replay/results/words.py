"""How numbers and names are written."""

import re
from collections.abc import Callable, Sequence
from typing import Any

from replay.results.document import Cell, Format, Table


def printable(text: str) -> str:
    """Names come from files and databases; none may steer a terminal or break an XML parser."""
    unsafe = "[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]"
    return re.sub(unsafe, lambda found: ascii(found[0])[1:-1], text)


def number(value: float) -> str:
    return f"{value:,.0f}"


def figure(value: float) -> str:
    """Three significant digits, and at most four places."""
    places = sum(abs(value) < limit for limit in (100, 10, 1, 0.1))
    return f"{value:,.{places}f}"


def size(value: float) -> str:
    power = min(max(int(abs(value)).bit_length() - 1, 0) // 10, 4)
    unit = ("B", "KiB", "MiB", "GiB", "TiB")[power]
    return f"{figure(value / 1024**power) if power else number(value)} {unit}"


def seconds(value: float) -> str:
    if not value:
        return "0"
    if abs(value) >= 1:
        return f"{figure(value)} s"
    if abs(value) >= 1e-3:
        return f"{figure(value * 1e3)} ms"
    return f"{figure(value * 1e6)} us"


def percent(value: float) -> str:
    return "<0.1%" if 0 < value < 0.0005 else f"{value:.1%}"


def seen(share: float) -> str:
    """A share of samples, of which none is not the same as 0%."""
    return percent(share) if share else "none seen"


def times(value: float) -> str:
    return f"{value:.2f}x"


def _span(interval: Sequence[float], written: Callable[[float], str], joint: str = " to ") -> str:
    low, high = interval
    if low == high:
        return "exact"
    if written(low) == written(high):
        return f"about {written(low)}"
    return f"{written(low)}{joint}{written(high)}"


def percents(interval: Sequence[float]) -> str:
    return _span(interval, percent)


def sizes(interval: Sequence[float]) -> str:
    return _span(interval, size)


def durations(interval: Sequence[float]) -> str:
    return _span(interval, seconds)


def figures(interval: Sequence[float]) -> str:
    return _span(interval, figure, "-")


def ratios(interval: Sequence[float]) -> str:
    return _span(interval, "{:.2f}".format, "-")


def counted(count: float, noun: str, plural: str = "") -> str:
    """Such as "1 value" or "2,048 values"."""
    return f"{number(count)} {noun if round(count) == 1 else plural or noun + 's'}"


def listed(names: Sequence[str], most: int = 4) -> str:
    """Such as "a, b and c", or "a, b, c, d and 96 more"."""
    shown = list(names[:most])
    if len(names) > most:
        shown.append(f"{len(names) - most:,} more")
    return " and ".join(filter(None, (", ".join(shown[:-1]), *shown[-1:])))


_WRITERS: dict[Format | None, Callable[[Any], str]] = {
    None: str,
    "number": number,
    "figure": figure,
    "plain": "{:g}".format,
    "size": size,
    "seconds": seconds,
    "percent": percent,
    "seen": seen,
    "times": times,
    "figures": figures,
    "sizes": sizes,
    "durations": durations,
    "percents": percents,
    "ratios": ratios,
}


def _written(cell: Cell, form: Format | None) -> str:
    return "-" if cell is None else printable(_WRITERS[form](cell))


def cells(table: Table) -> list[list[str]]:
    return [[_written(row.get(c.key), c.format) for c in table.columns] for row in table.rows]
