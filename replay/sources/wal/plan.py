"""Put pieces of WAL in order along one history of timelines, so that no record counts twice."""

import bisect
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from replay.errors import InputError
from replay.model.units import PAGE_SIZE, format_lsn
from replay.sources.packing.source import VanishedError
from replay.sources.wal import timelines
from replay.sources.wal.pieces import MAJORS, Header, Piece, bad_first_page, parse_header
from replay.sources.wal.walk import CLEAN_STOPS, WalkTask, walk

_TASK_BYTES = 16 << 20


@dataclass(frozen=True)
class WalPlan:
    pieces: list[Piece]
    major: int
    system_id: int
    segment_size: int  # 0 where only fragments were given.
    notes: list[str]

    @property
    def size(self) -> int:
        return sum(piece.length for piece in self.pieces)

    def following(self, index: int) -> tuple[Piece, ...]:
        """The pieces that the last record of piece `index` can run into."""
        last = index
        while last + 1 < len(self.pieces):
            before, after = self.pieces[last], self.pieces[last + 1]
            if before.end != after.lsn or before.valid_to < after.lsn:
                break
            last += 1
            if after.header.owed < after.length // PAGE_SIZE * (PAGE_SIZE - 24) - 16:
                break
        return tuple(self.pieces[index + 1 : last + 1])

    def lsns_at(self, shares: Iterable[float], lsns: tuple[int, int]) -> list[int]:
        """The LSNs that lie these shares of the way through a range. Gaps do not count."""
        bounds = [(max(piece.lsn, lsns[0]), min(piece.end, lsns[1])) for piece in self.pieces]
        bounds = [(start, end) for start, end in bounds if start < end]
        edges = [0, *itertools.accumulate(end - start for start, end in bounds)]
        found = []
        for share in shares:
            position = int(share * edges[-1])
            index = bisect.bisect_right(edges, position) - 1
            found.append(bounds[index][0] + position - edges[index])
        return found

    def label_at(self, lsn: int) -> str:
        started = (piece for piece in reversed(self.pieces) if piece.lsn <= lsn)
        return next(started, self.pieces[0]).source.label


def _segment_header(piece: Piece) -> Header:
    return piece.starts_late_in or piece.header


def _check_one_cluster(pieces: Sequence[Piece]) -> None:
    properties: dict[str, Callable[[Header], int]] = {
        "PostgreSQL versions": lambda header: header.magic,
        "clusters": lambda header: header.system_id,
        "segment sizes": lambda header: header.segment_size,
    }
    for difference, of in properties.items():
        known = {of(_segment_header(piece)): piece.source.label for piece in reversed(pieces)}
        known.pop(0, None)
        if len(known) > 1:
            second, first, *_ = known.values()
            raise InputError(
                f"{first} and {second} hold WAL of different {difference}; give one at a time"
            )


def _check_late_starts(pieces: Sequence[Piece]) -> None:
    """Only the earliest file may have zeros before its WAL."""
    earliest = min(piece.lsn for piece in pieces)
    for piece in pieces:
        if piece.starts_late_in and earliest < piece.lsn:
            raise InputError(
                f"{piece.source.label}: damaged at LSN {format_lsn(piece.starts_late_in.lsn)}: "
                f"zeros, with valid WAL after them at {format_lsn(piece.lsn)}"
            )


def _without_recycled(pieces: Sequence[Piece], notes: list[str]) -> Iterator[Piece]:
    """A pg_wal folder joined with cat has lost the names that give recycled files away."""
    for source, group in itertools.groupby(pieces, lambda piece: piece.source):
        live, *others = group
        yield live
        ended = None
        for piece in others:
            goes_back = piece.lsn < live.lsn and piece.header.timeline <= live.header.timeline
            if goes_back and ended is None:
                last = walk(WalkTask(live))
                ended = last.stop not in CLEAN_STOPS and last.stop_lsn < live.end
            if goes_back and ended and not _forks(piece, live):
                notes.append(
                    f"{source.label}: the segment at byte {piece.offset} is older than the end of "
                    "WAL before it, so it was left out as recycled."
                )
            else:
                live, ended = piece, None
                yield piece


def _without_abandoned(pieces: Sequence[Piece], notes: list[str]) -> Iterator[Piece]:
    """A promotion recycles the parent's later segments, some under a name with the same LSN."""
    starts = {piece.timeline: piece.lsn for piece in sorted(pieces, key=lambda p: -p.lsn)}
    for piece in pieces:
        # Only a timeline's first segment can start with a page of its parent.
        if piece.header.timeline >= piece.timeline or piece.lsn == starts[piece.timeline]:
            yield piece
        elif walk(WalkTask(piece)).timeline < piece.timeline:
            notes.append(f"{piece.source.label} was left out as recycled from an older timeline.")
        else:
            raise bad_first_page(piece.source, piece.lsn)


def _forks(piece: Piece, before: Piece) -> bool:
    return walk(WalkTask(piece)).timeline > before.header.timeline


def _split(piece: Piece) -> Iterator[Piece]:
    """Large segments become several tasks."""
    if piece.source.packed or piece.length <= _TASK_BYTES:
        yield piece
        return
    for start in range(0, piece.length, _TASK_BYTES):
        offset = piece.offset + start
        found = parse_header(piece.source.read(offset, 40), piece.source.label) if start else None
        header = piece.header._replace(lsn=piece.lsn + start, owed=found.owed if found else 0)
        yield replace(
            piece,
            offset=offset,
            length=min(_TASK_BYTES, piece.length - start),
            header=header._replace(segment_size=0) if start else piece.header,
            starts_late_in=None if start else piece.starts_late_in,
        )


def _plan(pieces: Sequence[Piece], histories: timelines.Histories) -> WalPlan:
    _check_one_cluster(pieces)
    _check_late_starts(pieces)
    notes: list[str] = []
    live = _without_abandoned(list(_without_recycled(pieces, notes)), notes)
    chosen = timelines.along_newest(list(live), histories, notes)
    for before, after in itertools.pairwise(chosen):
        if after.lsn < before.end:
            raise InputError(
                f"{before.source.label} and {after.source.label} overlap at LSN "
                f"{format_lsn(after.lsn)}; give only one"
            )
    return WalPlan(
        [part for piece in chosen for part in _split(piece)],
        MAJORS[chosen[0].header.magic],
        max(_segment_header(piece).system_id for piece in chosen),
        max(_segment_header(piece).segment_size for piece in chosen),
        notes,
    )


def plan(pieces: Sequence[Piece], histories: timelines.Histories) -> WalPlan | None:
    """None if there are no pieces, or a server has recycled them all since they were listed."""
    while pieces:
        try:
            return _plan(pieces, histories)
        except VanishedError as error:
            remaining = [piece for piece in pieces if piece.source.path != error.path]
            if len(remaining) == len(pieces):
                raise
            pieces = remaining
    return None
