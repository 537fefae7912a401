"""A document as Markdown."""

import re
import textwrap
from collections.abc import Iterator, Sequence

from replay.results import words
from replay.results.document import Block, Code, Document, Section, Table


def _escaped(text: str) -> str:
    one_line = words.printable(text).replace("\n", " ")
    return re.sub(r"[\\`*\[\]<>|&]|(?<!\w)_|_(?!\w)", r"\\\g<0>", one_line)


def _table(table: Table) -> str:
    headers = [column.header for column in table.columns]
    lines = [f"| {' | '.join(map(_escaped, row))} |" for row in (headers, *words.cells(table))]
    alignments = ["--:" if column.format else "---" for column in table.columns]
    lines.insert(1, f"|{'|'.join(alignments)}|")
    return "\n".join(lines)


def _paragraphs(blocks: Sequence[Block]) -> Iterator[str]:
    for block in blocks:
        if isinstance(block, str):
            yield _escaped(block)
        elif isinstance(block, Code):
            yield textwrap.indent(words.printable(block.text), "    ")
        elif isinstance(block, Table):
            yield _escaped(block.title)
            yield _table(block)
        elif isinstance(block, Section) and (inside := list(_paragraphs(block.blocks))):
            yield f"### {_escaped(block.title)}"
            yield from inside


def markdown(document: Document) -> str:
    parts = [
        f"## {_escaped(document.title)}",
        _escaped(document.answer),
        # Not a list, into which SQL that follows would be drawn as plain text.
        *(f"**{_escaped(fact.label)}:** {_escaped(fact.text)}" for fact in document.facts),
        *_paragraphs(document.blocks),
        "\n".join(f"- {_escaped(note)}" for note in document.notes),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"
