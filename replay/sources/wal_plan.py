"""Put pieces of WAL in order along one history of timelines, so that no record counts twice."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from replay.errors import InputError, ReplayError
from replay.model.selection import END_OF_LSNS, parse_lsn
from replay.model.units import PAGE_SIZE, format_lsn
from replay.sources.streams import Source
from replay.sources.wal_pieces import MAJORS, Piece, bad_first_page, parse_header
from replay.sources.wal_walk import Task, walk

_TASK_BYTES = 16 << 20
_LARGEST_HISTORY = 1 << 20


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

    def label_at(self, lsn: int) -> str:
        started = (piece for piece in reversed(self.pieces) if piece.lsn <= lsn)
        return next(started, self.pieces[0]).source.label


def _check_one_cluster(pieces: Sequence[Piece]) -> None:
    for field, difference in (
        ("magic", "PostgreSQL versions"),
        ("system_id", "clusters"),
        ("segment_size", "segment sizes"),
    ):
        known = {getattr(piece.header, field): piece.source.label for piece in reversed(pieces)}
        known.pop(0, None)
        if len(known) > 1:
            second, first, *_ = known.values()
            raise InputError(
                f"{first} and {second} hold WAL of different {difference}; give one at a time"
            )


def _read_history(source: Source) -> dict[int, int]:
    """For each ancestor, the LSN at which it was left."""
    switches = {}
    lines = source.read(0, _LARGEST_HISTORY).decode("utf-8-sig", "replace").splitlines()
    for number, line in enumerate(lines, 1):
        if line.strip() and not line.lstrip().startswith("#"):
            try:
                timeline, lsn, *_ = line.split()
                switches[int(timeline)] = parse_lsn(lsn)
            except (ValueError, ReplayError) as error:
                message = f"{source.label}: line {number} is not a timeline and an LSN"
                raise InputError(message) from error
    return switches


def _without_recycled(pieces: Sequence[Piece], notes: list[str]) -> Iterator[Piece]:
    """A pg_wal folder joined with cat has lost the names that give recycled files away."""
    for source, group in itertools.groupby(pieces, lambda piece: piece.source):
        live, *others = group
        yield live
        ended = None
        for piece in others:
            goes_back = piece.lsn < live.lsn and piece.header.timeline <= live.header.timeline
            if goes_back and ended is None:
                last = walk(Task(live))
                ended = not last.stop.is_clean and last.stop_lsn < live.end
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
        elif walk(Task(piece)).timeline < piece.timeline:
            notes.append(f"{piece.source.label} was left out as recycled from an older timeline.")
        else:
            raise bad_first_page(piece.source, piece.lsn)


def _forks(piece: Piece, before: Piece) -> bool:
    return walk(Task(piece)).timeline > before.header.timeline


def _fullest(copies: Sequence[Piece]) -> Piece:
    """Of several copies of one segment, the one of which the others are the start."""
    if len(copies) == 1:
        return copies[0]
    walks = sorted(((walk(Task(copy)), copy) for copy in copies), key=lambda w: -w[0].last_read)
    whole, fullest = walks[0]
    for part, copy in walks[1:]:
        shorter = part.last_read < whole.last_read
        same = walk(Task(fullest, lsns=(0, part.last_read + 1))) if shorter else whole
        if same.fingerprint != part.fingerprint:
            raise InputError(
                f"{fullest.source.label} and {copy.source.label} hold different WAL for LSN "
                f"{format_lsn(copy.lsn)} on one timeline; give only one"
            )
    return fullest


def _along_newest_timeline(
    pieces: Sequence[Piece], histories: Mapping[int, Source], notes: list[str]
) -> list[Piece]:
    at_lsn: defaultdict[int, list[Piece]] = defaultdict(list)
    for piece in pieces:
        at_lsn[piece.lsn].append(piece)
    for rivals in at_lsn.values():
        for index, piece in enumerate(rivals):
            seen = piece.timeline or (walk(Task(piece)).timeline if len(rivals) > 1 else 0)
            rivals[index] = replace(piece, timeline=max(seen, piece.header.timeline))
    everything = list(itertools.chain(*at_lsn.values()))
    newest = limit = max(piece.timeline for piece in everything)
    last_lsn = max(piece.lsn for piece in everything if piece.timeline == newest)
    left_at = _read_history(histories[newest]) if newest in histories else {}
    left_at[newest] = END_OF_LSNS

    def belongs(piece: Piece) -> bool:
        unknown = 0 if newest in histories else END_OF_LSNS
        return piece.timeline <= limit and piece.lsn < left_at.get(piece.timeline, unknown)

    chosen, used = [], 0
    for lsn in sorted((lsn for lsn in at_lsn if lsn <= last_lsn), reverse=True):
        if fitting := list(filter(belongs, at_lsn[lsn])):
            timeline = max(piece.timeline for piece in fitting)
            copies = [piece for piece in fitting if piece.timeline == timeline]
            used += len(copies)
            chosen.append(replace(_fullest(copies), valid_to=left_at.get(timeline, END_OF_LSNS)))
            limit = chosen[-1].header.timeline
    if used < len(pieces):
        notes.append(
            f"Followed the history of timeline {newest}; segments off it: {len(pieces) - used}."
        )
    if len(chosen) < used:
        notes.append(f"Segments that were given twice count once: {used - len(chosen)}.")
    return chosen[::-1]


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
        )


def plan(pieces: Sequence[Piece], histories: Mapping[int, Source]) -> WalPlan:
    _check_one_cluster(pieces)
    notes: list[str] = []
    live = _without_abandoned(list(_without_recycled(pieces, notes)), notes)
    chosen = _along_newest_timeline(list(live), histories, notes)
    for before, after in itertools.pairwise(chosen):
        if after.lsn < before.end:
            raise InputError(
                f"{before.source.label} and {after.source.label} overlap at LSN "
                f"{format_lsn(after.lsn)}; give only one"
            )
    return WalPlan(
        [part for piece in chosen for part in _split(piece)],
        MAJORS[chosen[0].header.magic],
        max(piece.header.system_id for piece in chosen),
        max(piece.header.segment_size for piece in chosen),
        notes,
    )
