"""Choose one copy of each segment, along the history of the newest timeline."""

import itertools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from replay.errors import InputError, ReplayError
from replay.model.selection import END_OF_LSNS, parse_lsn
from replay.model.units import format_lsn
from replay.sources.packing.source import Source
from replay.sources.wal.pieces import Piece
from replay.sources.wal.walk import WalkTask, walk

Histories = Mapping[int, Sequence[Source]]  # The history files of each timeline.

_LARGEST_HISTORY = 1 << 20


def _read_history(source: Source) -> dict[int, int]:
    """For each ancestor, the LSN at which it was left. A line that is cut short is left out."""
    text = source.read(0, _LARGEST_HISTORY).rstrip(b"\0").decode("utf-8-sig", "replace")
    *lines, unfinished = text.split("\n")
    if len(unfinished.split()) > 2:  # The reason has begun, so the LSN before it is whole.
        lines.append(unfinished)
    switches = {}
    for number, line in enumerate(lines, 1):
        if line.strip() and not line.lstrip().startswith("#"):
            try:
                timeline, lsn, *_ = line.split()
                switches[int(timeline)] = parse_lsn(lsn)
            except (ValueError, ReplayError) as error:
                message = f"{source.label}: line {number} is not a timeline and an LSN"
                raise InputError(message) from error
    return switches


def _runs_into(before: Piece, piece: Piece) -> bool:
    if before.end != piece.lsn:
        return False
    return walk(WalkTask(before, (piece,))).last_read == walk(WalkTask(piece)).first_link


def _lacks_ancestors(left_at: Mapping[int, int], first: Piece, pieces: Sequence[Piece]) -> bool:
    """Whether the WAL shows an ancestor of the newest timeline that its history file does not.

    A file that is cut at the end of a line looks whole. `first` is the timeline's first piece.
    """
    if not left_at:
        return True
    unlisted = range(max(left_at) + 1, first.timeline)
    if first.header.timeline in unlisted:
        return True
    return max(left_at.values()) < first.lsn and any(
        piece.timeline in unlisted and _runs_into(piece, first) for piece in pieces
    )


def _ends_of_timelines(
    pieces: Sequence[Piece], histories: Histories, notes: list[str]
) -> dict[int, int]:
    """For each timeline that may be an ancestor of the newest, the LSN at which it was left."""
    first = min(pieces, key=lambda piece: (-piece.timeline, piece.lsn))
    files = histories.get(first.timeline, [])
    left_at = max(map(_read_history, files), key=len, default={})
    if _lacks_ancestors(left_at, first, pieces):
        if files:
            notes.append(
                f"{files[0].label} is empty or cut short, so the timelines were followed by "
                "their page headers."
            )
        last_listed = max(left_at, default=0)
        left_at |= {each.timeline: END_OF_LSNS for each in pieces if each.timeline > last_listed}
    return left_at | {first.timeline: END_OF_LSNS}


def _fullest(copies: Sequence[Piece]) -> Piece:
    """Of several copies of one segment, the one of which the others are the start."""
    if len(copies) == 1:
        return copies[0]
    walks = [(walk(WalkTask(copy)), copy) for copy in copies]
    (whole, fullest), *others = sorted(walks, key=lambda pair: -pair[0].last_read)
    for part, copy in others:
        shorter = part.last_read < whole.last_read
        same = walk(WalkTask(fullest, lsns=(0, part.last_read + 1))) if shorter else whole
        if same.counts.fingerprint != part.counts.fingerprint:
            raise InputError(
                f"{fullest.source.label} and {copy.source.label} hold different WAL for LSN "
                f"{format_lsn(copy.lsn)} on one timeline; give only one"
            )
    return fullest


def _by_lsn_with_timelines(pieces: Sequence[Piece]) -> dict[int, list[Piece]]:
    """Where two pieces compete and a name does not give the timeline, the last page does."""
    at_lsn: defaultdict[int, list[Piece]] = defaultdict(list)
    for piece in pieces:
        at_lsn[piece.lsn].append(piece)
    for rivals in at_lsn.values():
        for index, piece in enumerate(rivals):
            seen = piece.timeline or (walk(WalkTask(piece)).timeline if len(rivals) > 1 else 0)
            rivals[index] = replace(piece, timeline=max(seen, piece.header.timeline))
    return at_lsn


def along_newest(pieces: Sequence[Piece], histories: Histories, notes: list[str]) -> list[Piece]:
    at_lsn = _by_lsn_with_timelines(pieces)
    everything = list(itertools.chain(*at_lsn.values()))
    newest = limit = max(piece.timeline for piece in everything)
    last_lsn = max(piece.lsn for piece in everything if piece.timeline == newest)
    left_at = _ends_of_timelines(everything, histories, notes)
    chosen, used = [], 0
    for lsn in sorted((lsn for lsn in at_lsn if lsn <= last_lsn), reverse=True):
        fitting = [
            piece
            for piece in at_lsn[lsn]
            if piece.timeline <= limit and lsn < left_at.get(piece.timeline, 0)
        ]
        if fitting:
            timeline = max(piece.timeline for piece in fitting)
            copies = [piece for piece in fitting if piece.timeline == timeline]
            used += len(copies)
            chosen.append(replace(_fullest(copies), valid_to=left_at[timeline]))
            limit = chosen[-1].header.timeline
    if used < len(pieces):
        notes.append(
            f"The history of timeline {newest} was followed. Segments that are not on it were "
            f"left out: {len(pieces) - used}."
        )
    if len(chosen) < used:
        notes.append(f"Second copies of a segment were left out: {used - len(chosen)}.")
    return chosen[::-1]
