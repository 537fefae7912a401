"""Recognise WAL by its page headers, and list the stretches of it that a file holds."""

import contextlib
import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from replay.errors import InputError
from replay.model.selection import END_OF_LSNS
from replay.model.units import PAGE_SIZE, format_lsn
from replay.sources.packing.codecs import PLAIN
from replay.sources.packing.source import Source

MAJORS = {
    0xD097: 10,
    0xD098: 11,
    0xD101: 12,
    0xD106: 13,
    0xD10D: 14,
    0xD110: 15,
    0xD113: 16,
    0xD116: 17,
    0xD118: 18,
    0xD120: 19,  # Its early betas.
    0xD121: 19,
}
_TOO_OLD = {0xD087: "9.5", 0xD093: "9.6"}
SMALLEST_SEGMENT = 1 << 20
LARGEST_SEGMENT = 1 << 30
_SEARCH_BLOCK = 1 << 20

_HEADER = struct.Struct("<HHIQI4xQII")
_SHORT_HEADER_SIZE = 24
_CONTINUES, _LONG = 1, 2
_SEGMENT_NAME = re.compile(r"([0-9a-f]{8})([0-9a-f]{8})([0-9a-f]{8})(?![0-9a-z])", re.IGNORECASE)


class Header(NamedTuple):
    magic: int
    timeline: int
    lsn: int
    owed: int  # To a record that started on an earlier page.
    system_id: int  # These two are 0 except on the first page of a segment.
    segment_size: int


def can_start_segment(lsn: int, segment_size: int) -> bool:
    is_size = segment_size.bit_count() == 1 and SMALLEST_SEGMENT <= segment_size <= LARGEST_SEGMENT
    return is_size and lsn % segment_size == 0


def is_only_a_header(page: bytes, header: Header) -> bool:
    """Neon starts a segment so, and leaves zeros up to the page where its WAL begins."""
    return bool(header.segment_size) and not header.owed and not any(page[_HEADER.size :])


def parse_header(page: bytes, label: str) -> Header | None:
    """None unless `page` starts like a WAL page. WAL that cannot be read is refused by name."""
    if len(page) < _SHORT_HEADER_SIZE:
        return None
    fields = _HEADER.unpack(page[: _HEADER.size].ljust(_HEADER.size, b"\0"))
    magic, flags, timeline, lsn, owed, system_id, segment_size, page_size = fields
    if not 0xD000 <= magic < 0xD200 or flags > 15 or not timeline or lsn % 1024:
        return None
    if magic not in MAJORS:
        version = _TOO_OLD.get(magic, "of an unknown version")
        raise InputError(
            f"{label}: WAL from PostgreSQL {version} (page magic 0x{magic:04X}); "
            f"this release reads {min(MAJORS.values())} to {max(MAJORS.values())}"
        )
    if not flags & _LONG or len(page) < _HEADER.size:
        system_id = segment_size = 0
    elif page_size != PAGE_SIZE:
        raise InputError(
            f"{label}: WAL of a PostgreSQL build with {page_size / 1024:g} KiB WAL pages "
            f"(wal_block_size {page_size}); only builds with 8 KiB pages can be read"
        )
    elif not can_start_segment(lsn, segment_size):
        raise InputError(
            f"{label}: damaged header at LSN {format_lsn(lsn)}: no segment of {segment_size} "
            "bytes can start there"
        )
    if lsn % PAGE_SIZE or lsn > END_OF_LSNS - 4 * LARGEST_SEGMENT:
        return None
    return Header(magic, timeline, lsn, owed if flags & _CONTINUES else 0, system_id, segment_size)


class SegmentName(NamedTuple):
    timeline: int
    high: int
    low: int

    def lsn(self, segment_size: int) -> int:
        return (self.high << 32) + self.low * segment_size


def parse_name(name: str) -> SegmentName | None:
    found = _SEGMENT_NAME.match(name)
    return SegmentName(*(int(part, 16) for part in found.groups())) if found else None


@dataclass(frozen=True, slots=True)
class Piece:
    """Consecutive pages of one segment, at one place in a file."""

    source: Source
    offset: int
    length: int
    header: Header
    timeline: int = 0  # From the file's name. A fork's first page still has the parent's.
    valid_to: int = END_OF_LSNS  # Where another timeline takes over.
    packing: str = PLAIN  # How its file is kept, though `source` may be an unpacked copy.
    starts_late_in: Header | None = None  # The start of its segment, if only zeros lie between.

    @property
    def lsn(self) -> int:
        return self.header.lsn

    @property
    def end(self) -> int:
        return self.header.lsn + self.length


def bad_first_page(source: Source, lsn: int) -> InputError:
    return InputError(f"{source.label}: damaged at LSN {format_lsn(lsn)}: a bad page header")


def contradicts_name(source: Source, header: Header, name: SegmentName) -> bool:
    """No checksum covers a header. Where it and the name disagree, the second page decides."""
    lsn = name.lsn(header.segment_size)
    if header.lsn == lsn and header.timeline <= name.timeline:
        return False
    second = parse_header(source.read(PAGE_SIZE, _HEADER.size), source.label)
    follows_name = second is not None and second.lsn == lsn + PAGE_SIZE
    if header.lsn != lsn:
        return follows_name
    return not (second and follows_name and second.timeline >= header.timeline)


def first_wal_page(source: Source, start: int, length: int) -> tuple[int, Header] | None:
    """The offset and header of the first page of WAL in a stretch of a file."""
    with contextlib.suppress(EOFError):
        for block in source.blocks(_SEARCH_BLOCK, start, length):
            for at in range(0, len(block) - 1, PAGE_SIZE):
                if int.from_bytes(block[at : at + 2], "little") not in MAJORS:
                    continue
                if header := parse_header(bytes(block[at : at + _HEADER.size]), source.label):
                    return start + at, header
            start += len(block)
    return None


def _find_segment(source: Source, start: int, like: Header) -> int | None:
    """The offset of the next segment of the same cluster, at any alignment."""
    signature = struct.pack("<QII", like.system_id, like.segment_size, PAGE_SIZE)
    while len(window := source.read(start, _SEARCH_BLOCK + _HEADER.size)) >= _HEADER.size:
        at = window.find(signature, _SHORT_HEADER_SIZE)
        while at >= 0:
            if parse_header(window[at - _SHORT_HEADER_SIZE : at + 16], source.label):
                return start + at - _SHORT_HEADER_SIZE
            at = window.find(signature, at + 1)
        start += _SEARCH_BLOCK
    return None


def pieces_of(source: Source, header: Header, offset: int = 0) -> Iterator[Piece]:
    """The segments of a plain file, which may be a fragment, or several files joined.

    `header` is that of its first page of WAL, at `offset`.
    """

    def segment_at(offset: int) -> Header | None:
        found = parse_header(source.read(offset, _HEADER.size), source.label)
        return found if found and found.segment_size else None

    size = source.stored_size()
    if not header.segment_size:
        first_edge = -header.lsn % SMALLEST_SEGMENT or SMALLEST_SEGMENT
        edges = range(offset + first_edge, size, SMALLEST_SEGMENT)
        end = next((edge for edge in edges if segment_at(edge)), size)
        yield Piece(source, offset, end - offset, header)
        offset = end
    elif size - offset == header.segment_size:  # The usual file needs no further look.
        yield Piece(source, offset, header.segment_size, header)
        return
    while offset < size and (start := segment_at(offset)):
        end = following = offset + start.segment_size
        if end != size and not segment_at(end):
            following = _find_segment(source, offset + _HEADER.size, start) or size
            end = min(end, following)
            if stray := first_wal_page(source, end, following - end):
                raise InputError(
                    f"{source.label}: damaged at byte {end}: the segment with LSN "
                    f"{format_lsn(stray[1].lsn)} has lost its first page"
                )
        yield Piece(source, offset, end - offset, start)
        offset = following
