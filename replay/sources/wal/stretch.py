"""The first pages of planned WAL, for a replay that reads them again."""

import contextlib
from dataclasses import replace

from replay.cyext.wal import Stop
from replay.model.units import PAGE_SIZE
from replay.sources.packing.source import VanishedError
from replay.sources.wal.pieces import Piece
from replay.sources.wal.plan import WalPlan
from replay.sources.wal.walk import WalkTask, piece_blocks, walk

Stretch = list[tuple[Piece, bytes]]


def first_pages(plan: WalPlan, size: int, lsns: tuple[int, int]) -> Stretch:
    """The first `size` bytes or so of pages in an LSN range, without what lies after their end."""
    stretch: Stretch = []
    for piece in plan.pieces:
        if size <= 0:
            break
        if piece.end <= lsns[0] or piece.lsn >= lsns[1]:
            continue
        with contextlib.suppress(VanishedError):
            walked = walk(WalkTask(piece, segment_size=plan.segment_size))
            end = walked.stop_lsn if walked.stop == Stop.CUT else walked.read_end
            start = max(lsns[0] - piece.lsn, 0) // PAGE_SIZE * PAGE_SIZE
            length = min(min(end, lsns[1]) - piece.lsn - start, max(size, PAGE_SIZE))
            if length > 0:
                pages = bytes(next(piece_blocks(piece, length, start), b""))
                header = piece.header._replace(lsn=piece.lsn + start)
                stretch.append((replace(piece, length=len(pages), header=header), pages))
                size -= length
    return stretch
