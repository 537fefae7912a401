"""A table as lines of plain text that fit a width."""

import textwrap
from collections.abc import Iterator, Sequence

from replay.results import words
from replay.results.document import INTERVAL_FORMATS, Heading, Table

_NARROWEST_TEXT = 12
_GAP = "  "


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def _excess(widths: Sequence[int], width: int) -> int:
    return sum(widths) + len(_GAP) * (len(widths) - 1) - width


def _narrow(widths: list[int], floors: Sequence[int], width: int) -> None:
    """Take from the column with most to spare, until all fit or are at their floors."""
    for _ in range(_excess(widths, width)):
        spare = [now - floor for now, floor in zip(widths, floors, strict=True)]
        if max(spare) <= 0:
            return
        widths[spare.index(max(spare))] -= 1


def _widths(columns: Sequence[Heading], cells: list[list[str]], width: int) -> list[int]:
    """Headers wrap first, and then the widest text; a number never does."""
    widths, with_headers_wrapped, with_text_wrapped = [], [], []
    for index, column in enumerate(columns):
        body = max((_width(row[index]) for row in cells), default=0)
        longest_word = max(map(len, column.header.split()), default=0)
        wrapped_body = body if column.format else min(body, _NARROWEST_TEXT)
        widths.append(max(body, len(column.header)))
        with_headers_wrapped.append(max(body, longest_word))
        with_text_wrapped.append(max(wrapped_body, longest_word))
    _narrow(widths, with_headers_wrapped, width)
    _narrow(widths, with_text_wrapped, width)
    return widths


def _halves(columns: Sequence[Heading]) -> tuple[list[Heading], list[Heading]] | None:
    """Each has the columns that name a row, and an interval stays with its value."""
    first_number = next((n for n, column in enumerate(columns) if column.format), 1)
    names = max(first_number, 1)
    cuts = [n for n in range(names + 1, len(columns)) if columns[n].format not in INTERVAL_FORMATS]
    if not cuts:
        return None
    cut = min(cuts, key=lambda n: abs(2 * n - names - len(columns)))
    return [*columns[:cut]], [*columns[:names], *columns[cut:]]


def _row_lines(
    row: Sequence[str], columns: Sequence[Heading], widths: Sequence[int]
) -> Iterator[str]:
    wrapped = [
        textwrap.wrap(cell, max(room, 1), break_on_hyphens=False)
        for cell, room in zip(row, widths, strict=True)
    ]
    for line in range(max(map(len, wrapped))):
        parts = []
        for column, cell_lines, room in zip(columns, wrapped, widths, strict=True):
            text = cell_lines[line] if line < len(cell_lines) else ""
            padding = " " * (room - _width(text))
            parts.append(padding + text if column.format else text + padding)
        yield _GAP.join(parts).rstrip()


def lines(table: Table, width: int) -> Iterator[str]:
    """A table that cannot be made to fit is split into two, one below the other."""
    cells = words.cells(table)
    widths = _widths(table.columns, cells, width)
    if _excess(widths, width) > 0 and (halves := _halves(table.columns)):
        yield from lines(Table("", halves[0], table.rows), width)
        yield ""
        yield from lines(Table("", halves[1], table.rows), width)
        return
    headers = [words.printable(column.header) for column in table.columns]
    rules = ["-" * room for room in widths]
    for row in (headers, rules, *cells):
        yield from _row_lines(row, table.columns, widths)
