"""Documents as terminal output, mail text, Markdown and CSV."""

import csv
import io
import re
import shutil
import sys
import textwrap
from collections.abc import Iterator, Sequence

from replay.results import words
from replay.results.document import INTERVAL_FORMATS, Cell, Code, Document, Heading, Table
from replay.results.words import printable

MAIL_WIDTH = 72
_NARROWEST = 12


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def _widths(table: Table, cells: list[list[str]], width: int) -> list[int]:
    """Headers wrap first, and then the widest text; a number never does."""
    body = [max((_width(row[i]) for row in cells), default=0) for i in range(len(table.columns))]
    headers = [column.header for column in table.columns]
    widths = [max(needed, len(header)) for needed, header in zip(body, headers, strict=True)]
    longest_words = [max(map(len, header.split()), default=0) for header in headers]
    wraps = [column.format is None for column in table.columns]
    for floors in (
        list(map(max, body, longest_words)),
        [
            max(w, min(b, _NARROWEST) if text else b)
            for w, b, text in zip(longest_words, body, wraps, strict=True)
        ],
    ):
        while sum(widths) + 2 * (len(widths) - 1) > width:
            slack = [now - floor for now, floor in zip(widths, floors, strict=True)]
            if max(slack) <= 0:
                break
            widths[slack.index(max(slack))] -= 1
    return widths


def _halves(columns: Sequence[Heading]) -> tuple[list[Heading], list[Heading]] | None:
    """Each has the columns that name a row, and an interval stays with its value."""
    names = max(next((n for n, column in enumerate(columns) if column.format), 1), 1)
    cuts = [n for n in range(names + 1, len(columns)) if not columns[n].key.endswith("interval")]
    if not cuts:
        return None
    cut = min(cuts, key=lambda n: abs(2 * n - names - len(columns)))
    return [*columns[:cut]], [*columns[:names], *columns[cut:]]


def _table_lines(table: Table, width: int) -> Iterator[str]:
    cells = words.cells(table)
    widths = _widths(table, cells, width)
    too_wide = sum(widths) + 2 * (len(widths) - 1) > width
    if too_wide and (halves := _halves(table.columns)):
        yield from _table_lines(Table("", halves[0], table.rows), width)
        yield ""
        yield from _table_lines(Table("", halves[1], table.rows), width)
        return
    rules = ["-" * room for room in widths]
    for row in ([column.header for column in table.columns], rules, *cells):
        wrapped = [
            textwrap.wrap(cell, max(room, 1), break_on_hyphens=False)
            for cell, room in zip(row, widths, strict=True)
        ]
        for line in range(max(map(len, wrapped))):
            parts = []
            for column, lines, room in zip(table.columns, wrapped, widths, strict=True):
                text = lines[line] if line < len(lines) else ""
                padding = " " * (room - _width(text))
                parts.append(padding + text if column.format else text + padding)
            yield "  ".join(parts).rstrip()


def plain(document: Document, width: int, *, answer_first: bool, wrap: bool) -> str:
    def prose(text: str) -> str:
        text = printable(text)
        return textwrap.fill(text, width, break_on_hyphens=False) if wrap else text

    parts = []
    for block in document.blocks:
        if isinstance(block, Table):
            parts.append("\n".join([prose(block.title), *_table_lines(block, width)]).strip("\n"))
        elif isinstance(block, Code):
            parts.append(printable(block.text))
        elif isinstance(block, str):
            parts.append(prose(block))
    parts.insert(0 if answer_first else len(parts), prose(document.answer))
    if document.notes:
        parts.append("\n".join(prose(f"Note: {note}") for note in document.notes))
    return "\n\n".join(filter(None, parts)) + "\n"


def mail(document: Document) -> str:
    title = textwrap.fill(printable(document.title), MAIL_WIDTH)
    return f"{title}\n\n{plain(document, MAIL_WIDTH, answer_first=True, wrap=True)}"


def terminal(document: Document) -> str:
    on_screen = sys.stdout.isatty()
    width = max(shutil.get_terminal_size().columns, 40) if on_screen else 200
    return plain(document, width, answer_first=False, wrap=on_screen)


def _markdown_text(text: str) -> str:
    return re.sub(r"[\\`*\[\]<>|&]|(?<!\w)_|_(?!\w)", r"\\\g<0>", printable(text)).replace(
        "\n", " "
    )


def markdown(document: Document) -> str:
    parts = [f"## {_markdown_text(document.title)}", _markdown_text(document.answer)]
    for block in document.blocks:
        if isinstance(block, Table):
            rows = [[c.header for c in block.columns], *words.cells(block)]
            lines = ["| " + " | ".join(map(_markdown_text, row)) + " |" for row in rows]
            lines.insert(
                1, "|" + "|".join("--:" if c.format else "---" for c in block.columns) + "|"
            )
            parts += [_markdown_text(block.title), "\n".join(lines)]
        elif isinstance(block, Code):
            parts.append(textwrap.indent(printable(block.text), "    "))
        elif isinstance(block, str):
            parts.append(_markdown_text(block))
    parts.append("\n".join(f"- {_markdown_text(note)}" for note in document.notes))
    return "\n\n".join(filter(None, parts)) + "\n"


def _csv_text(text: str) -> str:
    """A spreadsheet would run a name that starts like a formula."""
    return printable(f"'{text}" if re.match(r"\s*[=+\-@]", text) else text)


def _csv_headers(column: Heading) -> list[str]:
    if column.format in INTERVAL_FORMATS:
        return [f"{column.key}_low", f"{column.key}_high"]
    return [_csv_text(column.key)]


def _csv_cells(column: Heading, cell: Cell) -> Sequence[Cell]:
    if column.format in INTERVAL_FORMATS:
        return cell if isinstance(cell, list) else [None, None]
    return [_csv_text(cell) if isinstance(cell, str) else cell]


def comma_separated(document: Document) -> str:
    """Each table under its title, with unrounded numbers and an interval as two columns."""
    out = io.StringIO()
    writer = csv.writer(out)
    for table in (block for block in document.blocks if isinstance(block, Table)):
        writer.writerow([_csv_text(table.title)])
        writer.writerow(header for column in table.columns for header in _csv_headers(column))
        for row in table.rows:
            writer.writerow(cell for c in table.columns for cell in _csv_cells(c, row.get(c.key)))
        writer.writerow([])
    return out.getvalue()
