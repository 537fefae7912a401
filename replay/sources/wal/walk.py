"""Walk one piece of WAL. A task owns the records that start in it, and reads on to finish them."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from replay.cyext.wal import Stop, Walker
from replay.errors import InputError
from replay.model.selection import ALL_LSNS
from replay.model.units import PAGE_SIZE, UNIT, Origin, Units
from replay.model.wal_facts import Account, Checkpoint, CommitSpan
from replay.sources.heap import search
from replay.sources.packing.source import VanishedError
from replay.sources.wal.page_size import Image, check_page_size
from replay.sources.wal.pieces import MAJORS, Piece, bad_first_page, parse_header
from replay.system import cpu

CLEAN_STOPS = (Stop.RANGE_DONE, Stop.SWITCH)

_BLOCK = 512 << 10
_SEARCH_WINDOW = 16 << 20


@dataclass(frozen=True)
class WalkTask:
    piece: Piece
    following: tuple[Piece, ...] = ()
    segment_size: int = 0
    lsns: tuple[int, int] = ALL_LSNS
    keep_images: bool = False
    find_datums: bool = False
    keep_records: bool = False


class Counts(NamedTuple):
    padded_bytes: int
    first_lsn: int
    last_lsn: int
    fingerprint: int


@dataclass(frozen=True)
class Walk:
    stop: Stop
    stop_lsn: int
    valid_after: int  # The LSN of valid WAL after a stop that is not clean, or 0.
    timeline: int  # Of the last page.
    first_link: int  # Where the first record says that the one before it starts.
    first_read: int
    last_read: int
    read_end: int
    telling_image: Image | None
    datum_parts: search.DatumParts | None  # Of the whole piece.
    # These are only of the records in the task's LSN range.
    counts: Counts
    commits: CommitSpan
    checkpoints: list[Checkpoint]
    by_relation: list[tuple[str, Account]]
    by_rmgr: list[tuple[int, Account]]
    images: Units


def _shrank(piece: Piece, read: int) -> InputError:
    return InputError(f"{piece.source.label}: shrank to {piece.offset + read} bytes as it was read")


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
        raise _shrank(piece, read)


def new_walker(task: WalkTask) -> Walker:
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


def _feed_plain(walker: Walker, piece: Piece) -> bool:
    with piece.source.descriptor() as (descriptor, start):
        wanted, read = walker.feed_from(descriptor, start + piece.offset, piece.length)
    if read < piece.length and (wanted or walker.stop == Stop.CUT):
        raise _shrank(piece, read)
    return wanted


def _feed_packed(walker: Walker, piece: Piece, *, is_own: bool) -> bool:
    """A task reads its own file to the end, where the checksum of its packing is."""
    read, wanted = 0, True
    for block in piece_blocks(piece, _BLOCK if is_own else 2 * PAGE_SIZE):
        read += len(block)
        wanted = walker.feed(block)
        if not wanted and not is_own:
            break
    return wanted and read == piece.length


def _feed(walker: Walker, piece: Piece, *, is_own: bool) -> bool:
    """Whether the walker can go on in the next piece."""
    if piece.source.packed:
        return _feed_packed(walker, piece, is_own=is_own)
    return _feed_plain(walker, piece)


def _walked(task: WalkTask) -> Walker:
    walker = new_walker(task)
    goes_on = _feed(walker, task.piece, is_own=True)
    with contextlib.suppress(VanishedError):
        for following in task.following:
            goes_on = goes_on and _feed(walker, following, is_own=False)
    walker.finish()
    return walker


def _valid_after(walker: Walker, piece: Piece) -> int:
    start = max(walker.last_read, piece.lsn) // PAGE_SIZE * PAGE_SIZE
    for block in piece_blocks(piece, min(_SEARCH_WINDOW, piece.length), start - piece.lsn):
        if found := walker.find_valid(block, start):
            return found
        start += len(block)
    return 0


def _check_still_there(piece: Piece) -> None:
    """A server recycles a segment by giving it a later name, and then writes over it."""
    source = piece.source
    first_page = parse_header(source.read(piece.offset, PAGE_SIZE), source.label)
    has_changed = first_page is None or first_page.lsn != piece.lsn
    # Only a segment's own first page was seen before; any other may simply be damaged.
    if has_changed and (piece.header.segment_size or not source.path.exists()):
        raise VanishedError(source.path, source.label)


def _checked_walker(task: WalkTask) -> tuple[Walker, int]:
    """A walker that has stopped, and the LSN of valid WAL that it cannot reach, or 0."""
    piece, walker = task.piece, _walked(task)
    valid_after = 0 if walker.stop in CLEAN_STOPS else _valid_after(walker, piece)
    if valid_after:
        # A server writes in order, so whatever lies before that WAL is whole by now.
        walker = _walked(task)
        if walker.last_read >= valid_after or walker.stop in CLEAN_STOPS:
            valid_after = 0
    if valid_after or walker.stop_lsn == piece.lsn:
        _check_still_there(piece)
    if walker.stop_lsn == piece.lsn and piece.header.segment_size and walker.stop != Stop.CUT:
        raise bad_first_page(piece.source, piece.lsn)
    if 0 < walker.timeline < piece.header.timeline:  # Timelines only ever go up.
        raise bad_first_page(piece.source, piece.lsn)
    return walker, valid_after


def walk(task: WalkTask) -> Walk:
    """Raises VanishedError if the piece's file is gone."""
    piece = task.piece
    if task.find_datums and not task.lsns[0] <= piece.lsn < piece.end <= task.lsns[1]:
        # A datum counts where it is first seen, so those outside the range have to be known too.
        datum_parts = walk(replace(task, lsns=ALL_LSNS, keep_images=False)).datum_parts
        return replace(walk(replace(task, find_datums=False)), datum_parts=datum_parts)
    walker, valid_after = _checked_walker(task)
    by_relation = [(name, Account(**fields)) for name, fields in walker.relation_accounts()]
    rows, heap_records, payload = walker.take()
    origins = [Origin(name) for name, _ in by_relation]
    images = Units(np.frombuffer(rows, UNIT), np.frombuffer(payload, np.uint8), origins)
    telling = walker.telling_image()
    telling_image = Image(*telling) if telling else None
    if task.find_datums or walker.stop == Stop.BAD_LAYOUT:
        check_page_size(telling_image, piece.source.label)
    datum_parts = (
        search.in_wal(images, heap_records, piece.source.label) if task.find_datums else None
    )
    return Walk(
        stop=walker.stop,
        stop_lsn=walker.stop_lsn,
        valid_after=valid_after,
        timeline=walker.timeline,
        first_link=walker.first_link,
        first_read=walker.first_read,
        last_read=walker.last_read,
        read_end=walker.read_end,
        telling_image=telling_image,
        datum_parts=datum_parts,
        counts=Counts(**walker.counts),
        commits=CommitSpan(**walker.commits),
        checkpoints=[Checkpoint(**fields) for fields in walker.checkpoints()],
        by_relation=by_relation,
        by_rmgr=[(rmgr, Account(**fields)) for rmgr, fields in walker.rmgr_accounts()],
        images=images if task.keep_images else replace(images, data=np.empty(0, np.uint8)),
    )
