"""The result of `replay case`: a study, with its own tables and graphs."""

from typing import TYPE_CHECKING, Any, ClassVar

import msgspec
from msgspec import Struct, field

from replay.results.base import Result
from replay.results.document import Cell, Chart, Table
from replay.results.profile import Overview, ProfileResult


class Paragraph(Struct):
    text: str


class Graph(Struct):
    """The flame graph of one of the result's profiles, or its difference from another."""

    title: str = field(name="flame")
    profile: str
    before: str | None = None


# A stored block has no tag, so `CaseResult` tells the kinds apart by these keys.
_BLOCK_TYPES = {"table": Table, "chart": Chart, "flame": Graph, "text": Paragraph}

if TYPE_CHECKING:
    StudyBlock = Table | Chart | Graph | Paragraph
else:
    StudyBlock = Any


def _typed(block: Any) -> StudyBlock:
    for key, block_type in _BLOCK_TYPES.items():
        if isinstance(block, block_type) or (isinstance(block, dict) and key in block):
            typed: StudyBlock = msgspec.convert(block, block_type)
            return typed
    raise ValueError(f"a block is none of {', '.join(_BLOCK_TYPES)}")


class CaseResult(Result, kw_only=True):
    kind: ClassVar[str] = "case"

    case: str
    title: str
    size: str
    postgres: list[str]
    answer: str
    results: list[dict[str, Cell]]  # The study's main table. Each study has its own columns.
    blocks: list[StudyBlock]
    profiles: dict[str, Overview]
    notes: list[str]
    attributed: ProfileResult | None = None  # A profile that says which query read which table.
    files: list[str] = []  # Those of the study's folder, so that a later run can remove them.

    def __post_init__(self) -> None:
        super().__post_init__()
        self.blocks = list(map(_typed, self.blocks))
        for graph in self.blocks:
            if isinstance(graph, Graph) and {graph.profile, graph.before} - {None, *self.profiles}:
                raise ValueError("a flame graph names a profile that the result lacks")

    def main_table(self) -> list[dict[str, Cell]]:
        return self.results
