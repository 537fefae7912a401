"""The tables of a document as CSV."""

import csv
import io
import re
from collections.abc import Iterator, Sequence

from replay.results.document import INTERVAL_FORMATS, Block, Cell, Document, Heading, Section, Table
from replay.results.words import printable


def _tables(blocks: Sequence[Block]) -> Iterator[Table]:
    for block in blocks:
        if isinstance(block, Section):
            yield from _tables(block.blocks)
        elif isinstance(block, Table):
            yield block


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
    for table in _tables(document.blocks):
        writer.writerow([_csv_text(table.title)])
        writer.writerow(header for column in table.columns for header in _csv_headers(column))
        for row in table.rows:
            writer.writerow(cell for c in table.columns for cell in _csv_cells(c, row.get(c.key)))
        writer.writerow([])
    return out.getvalue()
