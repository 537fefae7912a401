"""Walk one piece of WAL. A task owns the records that start in it, and reads on to finish them."""

import contextlib
import enum
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from replay.cyext.wal import Walker
from replay.errors import InputError
from replay.model.selection import END_OF_LSNS
from replay.model.units import PAGE_SIZE, UNIT, Origin, Units
from replay.sources import finds
from replay.sources.wal_pieces import MAJORS, Piece, bad_first_page
from replay.system import cpu

_BLOCK = 512 << 10  # Stays in the core's cache between the read and the checksum.
_SEARCH_WINDOW = 16 << 20
_REREADS = 3


class Stop(enum.Enum):
    """Why a walk ended, in the order of cyext/wal.pyx."""

    RUNNING = "still running"
    RANGE_DONE = "the end of the last file"
    SWITCH = "a segment switch"
    ZEROS = "zeros"
    STALE_PAGE = "a stale page of a recycled file"
    CUT = "the end of the file"
    BAD_PAGE_HEADER = "a bad page header"
    BAD_CONTINUATION = "a record whose length does not fit the next page"
    BAD_LENGTH = "a record of impossible length"
    BAD_LINK = "a record that does not point back to the one before"
    BAD_CRC = "a record with a wrong checksum"
    BAD_LAYOUT = "a record whose parts do not add up"

    @property
    def is_clean(self) -> bool:
        return self in (Stop.RANGE_DONE, Stop.SWITCH)

    @property
    def is_bad(self) -> bool:
        return self.name.startswith("BAD")


@dataclass(frozen=True)
class Task:
    piece: Piece
    following: tuple[Piece, ...] = ()
    segment_size: int = 0
    lsns: tuple[int, int] = (0, END_OF_LSNS)
    keep_images: bool = False
    find_datums: bool = False
    keep_records: bool = False


@dataclass(frozen=True)
class Walk:
    stop: Stop
    stop_lsn: int
    valid_after: int  # The LSN of valid WAL after a stop that is not clean, or 0.
    timeline: int
    first_link: int
    first_read: int
    last_read: int
    read_end: int
    # These count only the records in the task's LSN range.
    records: int
    record_bytes: int
    padded_bytes: int
    first_lsn: int
    last_lsn: int
    first_commit_lsn: int
    last_commit_lsn: int
    first_commit: int
    last_commit: int
    fingerprint: int
    images: Units
    findings: finds.Findings | None


_FROM_WALKER = [name for name in Walk.__annotations__ if name != "stop" and hasattr(Walker, name)]


def piece_blocks(piece: Piece, size: int, start: int = 0) -> Iterator[memoryview]:
    source, read = piece.source, start
    # A packed file is read to its end, where its own checksum is.
    length = None if source.packed else piece.length - start
    with contextlib.suppress(EOFError):
        for block in source.blocks(size, piece.offset + start, length):
            read += len(block)
            if read > piece.length:
                raise InputError(
                    f"{source.label}: is named as one segment but holds more; rename or unpack it"
                )
            yield block
    if read < piece.length and not source.packed:
        raise InputError(f"{source.label}: shrank to {piece.offset + read} bytes as it was read")


def new_walker(task: Task) -> Walker:
    piece = task.piece
    return Walker(
        cpu.crc32c(),
        MAJORS[piece.header.magic],
        piece.header.magic,
        task.segment_size,
        piece.lsn,
        piece.end,
        count_from=task.lsns[0],
        count_to=min(task.lsns[1], piece.valid_to),
        keep_images=task.keep_images or task.find_datums,
        keep_heap_records=task.find_datums,
        keep_records=task.keep_records,
    )


def _feed(walker: Walker, task: Task) -> None:
    for piece in (task.piece, *task.following):
        is_own = piece is task.piece
        read, wanted = 0, True
        for block in piece_blocks(piece, _BLOCK if is_own else 2 * PAGE_SIZE):
            read += len(block)
            wanted = walker.feed(block)
            if not wanted and not (is_own and piece.source.packed):
                return
        if not wanted or read < piece.length:
            break
    walker.finish()


def _valid_after(walker: Walker, piece: Piece) -> int:
    start = max(walker.last_read, piece.lsn) // PAGE_SIZE * PAGE_SIZE
    for block in piece_blocks(piece, min(_SEARCH_WINDOW, piece.length), start - piece.lsn):
        if found := walker.find_valid(block, start):
            return found
        start += len(block)
    return 0


def walk(task: Task) -> Walk:
    piece, earlier_stop = task.piece, None
    for _ in range(_REREADS):
        walker = new_walker(task)
        _feed(walker, task)
        stop = list(Stop)[walker.stop]
        valid_after = 0 if stop.is_clean else _valid_after(walker, piece)
        if not valid_after or walker.stop_lsn == earlier_stop:
            break
        earlier_stop = walker.stop_lsn
    else:
        valid_after = 0  # The stop keeps moving on: a running server is writing this segment.
    if walker.stop_lsn == piece.lsn and piece.header.segment_size and stop != Stop.CUT:
        raise InputError(f"{piece.source.label}: was recycled or replaced as it was read")
    if 0 < walker.timeline < piece.header.timeline:  # Timelines only ever go up.
        raise bad_first_page(piece.source, piece.lsn)
    rows, heap_records, payload, relations = walker.take()
    origins = [Origin("/".join(map(str, relation))) for relation in relations]
    images = Units(np.frombuffer(rows, UNIT), np.frombuffer(payload, np.uint8), origins)
    findings = finds.in_wal(images, heap_records, piece.source.label) if task.find_datums else None
    return Walk(
        stop=stop,
        valid_after=valid_after,
        images=images if task.keep_images else Units(images.rows, np.empty(0, np.uint8), origins),
        findings=findings,
        **{name: getattr(walker, name) for name in _FROM_WALKER},
    )
