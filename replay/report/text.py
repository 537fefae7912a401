"""A document as plain text, for a terminal or a mail."""

import shutil
import sys
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from replay.report import text_table
from replay.results import words
from replay.results.document import Block, Code, Document, Section, Table

MAIL_WIDTH = 72
_PIPE_WIDTH = 200


@dataclass(frozen=True)
class _Layout:
    width: int
    wraps_prose: bool  # A pipe gets each sentence on one line, which suits grep.

    def prose(self, text: str, indent: str = "") -> str:
        text = words.printable(text)
        if not self.wraps_prose:
            return text
        return textwrap.fill(text, self.width, subsequent_indent=indent, break_on_hyphens=False)

    def paragraphs(self, blocks: Sequence[Block]) -> Iterator[str]:
        """Charts and flame graphs have no form as text."""
        for block in blocks:
            if isinstance(block, str):
                yield self.prose(block)
            elif isinstance(block, Code):
                yield words.printable(block.text)
            elif isinstance(block, Table):
                lines = [self.prose(block.title), *text_table.lines(block, self.width)]
                yield "\n".join(lines).strip("\n")
            elif isinstance(block, Section) and (inside := list(self.paragraphs(block.blocks))):
                yield self.prose(f"== {block.title} ==")
                yield from inside

    def text(self, document: Document, blocks: Sequence[Block]) -> str:
        facts = [self.prose(f"{fact.label}: {fact.text}", "  ") for fact in document.facts]
        notes = [self.prose(f"Note: {note}", "  ") for note in document.notes]
        parts = [
            self.prose(document.answer),
            "\n".join(facts),
            *self.paragraphs(blocks),
            "\n".join(notes),
        ]
        return "\n\n".join(filter(None, parts)) + "\n"


def mail(document: Document) -> str:
    layout = _Layout(MAIL_WIDTH, wraps_prose=True)
    return f"{layout.prose(document.title)}\n\n{layout.text(document, document.blocks)}"


def _terminal_blocks(document: Document) -> list[Block]:
    shown: list[Block] = []
    left_out = []
    for block in document.blocks:
        if isinstance(block, Section) and not block.in_terminal:
            left_out.append(f'"{block.title}"')
        else:
            shown.append(block)
    if left_out:
        shown.append(
            f"The full report also has {words.listed(left_out, most=8)}. To get it, save the "
            "output of --json to a file, and give that to `replay report`."
        )
    return shown


def terminal(document: Document) -> str:
    on_screen = sys.stdout.isatty()
    width = max(shutil.get_terminal_size().columns, 40) if on_screen else _PIPE_WIDTH
    return _Layout(width, wraps_prose=on_screen).text(document, _terminal_blocks(document))
