"""Heap and TOAST files, read without a server or a catalog."""

import re
import struct
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass

import numpy as np

from replay.errors import InputError
from replay.model.summary import Summary
from replay.model.units import PAGE_SIZE, Origin, Units, new_rows
from replay.sources import finds
from replay.sources.datums import DatumMerger
from replay.sources.streams import Source
from replay.system.parallel import ordered_map

_PAGES_IN_A_PART = 131072
_BLOCK = 2 << 20
_NAME = re.compile(r"([1-9]\d{0,9})(?:\.(\d{1,5}))?(?:\.[a-z]\w*)?", re.IGNORECASE)


def is_named_so(name: str) -> bool:
    return _NAME.fullmatch(name) is not None


def page_type(page: bytes, label: str) -> str | None:
    """ "heap" or "other" for a page of a relation, else None."""
    if len(page) < 24:
        return None
    lower, upper, special, size_and_version = struct.unpack_from("<4H", page, 12)
    size = size_and_version & 0xFF00
    if size_and_version & 0xFF != 4 or size.bit_count() != 1:
        return None
    if not 24 <= lower <= upper <= special <= size:
        return None
    if size != PAGE_SIZE:
        raise InputError(f"{label}: pages of {size} bytes; only {PAGE_SIZE} can be read")
    return "heap" if special == size else "other"


@dataclass(frozen=True)
class RelationFile:
    source: Source
    relation: str
    first_block: int


def describe(source: Source, folder: str, name: str) -> RelationFile:
    """File numbers are unique only within a database, so a folder named by one counts too."""
    found = _NAME.fullmatch(name)
    relation, part = (found[1], int(found[2] or 0)) if found else (name, 0)
    prefix = f"{folder}/" if folder.isdigit() else ""
    return RelationFile(source, prefix + relation, part * _PAGES_IN_A_PART % 2**32)


def check_distinct(files: Sequence[RelationFile]) -> None:
    seen: dict[tuple[str, int], RelationFile] = {}
    for file in files:
        first = seen.setdefault((file.relation, file.first_block), file)
        if first is not file:
            raise InputError(
                f"{first.source.label} and {file.source.label} have the same file number. A copy "
                "would count twice; give the files of different databases one at a time"
            )


_Task = tuple[RelationFile, int, bytes]


def _search(task: _Task) -> finds.Findings:
    file, first, data = task
    pages = np.frombuffer(data, np.uint8)
    count = len(pages) // PAGE_SIZE
    rows = new_rows(count, block=np.arange(count) + file.first_block + first)
    findings, unsound = finds.in_pages(pages, Units(rows, pages, [Origin(file.relation)]))
    if unsound is not None:
        raise InputError(
            f"{file.source.label}: damaged at byte {(first + unsound) * PAGE_SIZE}: "
            f"block {rows['block'][unsound]} is not a sound heap page"
        )
    return findings


def _tasks(files: Sequence[RelationFile], notes: list[str]) -> Iterator[_Task]:
    for file in files:
        source, read = file.source, 0
        size = 0 if source.packed else source.path.stat().st_size
        cut_short = False
        try:
            for block in source.blocks(_BLOCK):
                yield file, read // PAGE_SIZE, bytes(block)
                read += len(block)
        except EOFError:
            cut_short = True
        if read < size:
            raise InputError(f"{source.label}: shrank to {read} bytes as it was read")
        if cut_short or read % PAGE_SIZE:
            notes.append(f"{source.label} is cut short at byte {read}; its whole pages were read.")


def read(
    files: Sequence[RelationFile], summary: Summary, executor: Executor | None
) -> Iterator[Units]:
    merger = DatumMerger(summary, repeats=False)
    ordered = sorted(files, key=lambda file: (len(file.relation), file.relation, file.first_block))
    for findings in ordered_map(_search, _tasks(ordered, summary.notes), executor):
        yield from merger.add(findings)
    yield from merger.finish()
