"""Tell from a file's first bytes what it holds, and how it is packed."""

import contextlib
import enum
import io
from collections.abc import Callable
from typing import NamedTuple

from replay.model.units import PAGE_SIZE
from replay.sources.heap import relation
from replay.sources.packing.codecs import BROTLI, PLAIN, packing_of, unpacked_blocks
from replay.sources.packing.source import Source, Unpacking, UnreadableError
from replay.sources.wal import pieces

# Enough for the first block of any packing. Those of `lz4 -l` are the largest, at 8 MiB.
LONGEST_PACKED_START = 9 << 20

_ENCRYPTED = (
    b"Salted__",
    b"-----BEGIN PGP",
    b"age-encryption",
    b"\x85\x01",
    b"\x85\x02",
    b"\x8c\x0d",
)


class Content(enum.Enum):
    WAL = enum.auto()
    HEAP = enum.auto()
    INDEX = enum.auto()  # Or a sequence.
    TAR = enum.auto()
    TRACE = enum.auto()
    ZEROS = enum.auto()
    EMPTY = enum.auto()
    PACKED = enum.auto()  # Once more, inside its packing.
    ENCRYPTED = enum.auto()
    UNKNOWN = enum.auto()


_UNDECIDED = (Content.PACKED, Content.UNKNOWN)


class Sighting(NamedTuple):
    content: Content
    packing: str
    head: bytes  # The first page, unpacked.


def _content_of(head: bytes, label: str) -> Content:
    if not head:
        return Content.EMPTY
    if page_type := relation.page_type(head, label):
        return Content.HEAP if page_type == "heap" else Content.INDEX
    if pieces.parse_header(head, label):
        return Content.WAL
    if head[257:262] == b"ustar":
        return Content.TAR
    if head.startswith(b"ARROW1"):
        return Content.TRACE
    if not any(head[:64]):
        return Content.ZEROS
    if head.startswith(_ENCRYPTED):
        return Content.ENCRYPTED
    return Content.UNKNOWN if packing_of(head) == PLAIN else Content.PACKED


def _look(first_page: Callable[[str], bytes], name: str, label: str) -> Sighting:
    """Plain content is tried first, since a heap page can start like any magic number."""

    def under(packing: str) -> Sighting:
        head = first_page(packing)
        return Sighting(_content_of(head, label), packing, head)

    plain = under(PLAIN)
    if plain.content not in _UNDECIDED:
        return plain
    packing = packing_of(plain.head, name)
    if packing != PLAIN:
        return under(packing)
    with contextlib.suppress(UnreadableError):
        guess = under(BROTLI)
        if guess.content not in (*_UNDECIDED, Content.EMPTY):
            return guess
    return plain


def look_at_file(source: Source, name: str) -> Sighting:
    def first_page(packing: str) -> bytes:
        return source.packed_as(packing).read(0, PAGE_SIZE)

    return _look(first_page, name, source.label)


def look_at_start(start: bytes, name: str, source: Source) -> Sighting:
    """For a file that is not on disk. `source` only names it in errors."""

    def first_page(packing: str) -> bytes:
        with source.naming_errors():
            return Unpacking(unpacked_blocks(io.BytesIO(start), packing)).read(PAGE_SIZE) or b""

    return _look(first_page, name, source.label)
