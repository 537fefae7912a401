"""The whole records of an LSN range, a few at a time."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from replay.cyext.wal import Stop
from replay.model.units import PAGE_SIZE, UNIT, Origin, Units
from replay.sources.wal.plan import WalPlan
from replay.sources.wal.walk import WalkTask, new_walker, piece_blocks

_BLOCK = 256 << 10


@dataclass(frozen=True)
class Records:
    data: bytes  # End to end, without page headers or padding.
    images: Units  # All of theirs, in order.
    ends_segment: bool  # The last one is a segment switch.


def _of_piece(plan: WalPlan, index: int, lsns: tuple[int, int]) -> Iterator[Records]:
    piece = plan.pieces[index]
    first_page = max(lsns[0] // PAGE_SIZE * PAGE_SIZE, piece.lsn)
    end = min(-(-lsns[1] // PAGE_SIZE) * PAGE_SIZE, piece.end)
    part = replace(piece, length=end - first_page, header=piece.header._replace(lsn=first_page))
    walker = new_walker(WalkTask(part, lsns=lsns, keep_images=True, keep_records=True))
    blocks = itertools.chain(
        piece_blocks(piece, _BLOCK, first_page - piece.lsn),
        *(piece_blocks(following, _BLOCK) for following in plan.following(index)),
    )
    for block in blocks:
        wants_more = walker.feed(block)
        origins = [Origin(name) for name, _ in walker.relation_accounts()]
        rows, _, streams = walker.take()
        images = Units(np.frombuffer(rows, UNIT), np.frombuffer(streams, np.uint8), origins)
        if data := walker.take_records():
            yield Records(data, images, walker.stop == Stop.SWITCH and walker.stop_lsn < lsns[1])
        if not wants_more:
            return


def records_in(plan: WalPlan, lsns: tuple[int, int]) -> Iterator[Records]:
    """Those that start in the range. The WAL must have been read and checked before."""
    for index, piece in enumerate(plan.pieces):
        if max(piece.lsn, lsns[0]) < min(piece.end, lsns[1]):
            yield from _of_piece(plan, index, lsns)
