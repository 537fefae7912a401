"""Heap and TOAST files, read without a server or a catalog."""

import re
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from replay.errors import InputError
from replay.model.summary import Summary
from replay.model.units import PAGE_SIZE, Origin, Units, new_rows
from replay.sources.heap import search
from replay.sources.heap.datums import DatumMerger
from replay.sources.listing import File
from replay.sources.packing.source import Source, VanishedError
from replay.sources.protocol import Request, add_fingerprint
from replay.system.parallel import ordered_map

_PAGES_IN_A_PART = 131072
_BLOCK = 2 << 20
_NAME = re.compile(r"([1-9]\d{0,9})(?:\.(\d{1,5}))?(?:\.[a-z]\w*)?", re.IGNORECASE)


def page_type(page: bytes, label: str) -> str | None:
    """For a page of a relation, "heap" or "other"; for anything else, None."""
    if len(page) < 24:
        return None
    lower, upper, special, size_and_version = struct.unpack_from("<4H", page, 12)
    size = size_and_version & 0xFF00
    if size_and_version & 0xFF != 4 or size.bit_count() != 1:
        return None
    if not 24 <= lower <= upper <= special <= size:
        return None
    if size != PAGE_SIZE:
        raise InputError(
            f"{label}: a file of a PostgreSQL build with {size / 1024:g} KiB data pages "
            f"(block_size {size}); only builds with 8 KiB pages can be read"
        )
    return "heap" if special == size else "other"


@dataclass(frozen=True)
class RelationFile:
    source: Source
    relation: str
    first_block: int


def describe(file: File) -> RelationFile:
    """File numbers are unique only within a database, so a folder named by one counts too."""
    found = _NAME.fullmatch(file.name)
    relation, part = (found[1], int(found[2] or 0)) if found else (file.name, 0)
    prefix = f"{file.folder}/" if file.folder.isdigit() else ""
    return RelationFile(file.source, prefix + relation, part * _PAGES_IN_A_PART % 2**32)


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


def _search(task: _Task) -> search.DatumParts:
    file, first, data = task
    pages = np.frombuffer(data, np.uint8)
    count = len(pages) // PAGE_SIZE
    rows = new_rows(count, block=np.arange(count) + file.first_block + first)
    parts, unsound = search.in_pages(pages, Units(rows, pages, [Origin(file.relation)]))
    if unsound is not None:
        raise InputError(
            f"{file.source.label}: damaged at byte {(first + unsound) * PAGE_SIZE}: "
            f"block {rows['block'][unsound]} is not a sound heap page"
        )
    return parts


def _tasks(files: Sequence[RelationFile], notes: list[str]) -> Iterator[_Task]:
    for file in files:
        source, read = file.source, 0
        size, cut_short = 0, False
        try:
            size = 0 if source.packed else source.stored_size()
            for block in source.blocks(_BLOCK):
                yield file, read // PAGE_SIZE, bytes(block)
                read += len(block)
        except EOFError:
            cut_short = True
        except VanishedError:
            notes.append(f"{source.label} was removed during the run, and is left out.")
            continue
        if read < size:
            raise InputError(f"{source.label}: shrank to {read} bytes as it was read")
        if cut_short or read % PAGE_SIZE:
            notes.append(f"{source.label} is cut short at byte {read}; its whole pages were read.")


@dataclass(frozen=True)
class HeapSource:
    files: Sequence[RelationFile]

    def _batches(self, request: Request, summary: Summary) -> Iterator[Units]:
        merger = DatumMerger(summary, repeats=False)
        in_order = sorted(
            self.files, key=lambda file: (len(file.relation), file.relation, file.first_block)
        )
        for parts in ordered_map(_search, _tasks(in_order, summary.notes), request.executor):
            yield from merger.add(parts)
        yield from merger.finish()

    def units(self, request: Request, summary: Summary) -> Iterator[Units]:
        for units in self._batches(request, summary):
            add_fingerprint(units, summary)
            summary.add(units)
            yield units
