"""Gather the files that hold WAL, or should, and hand their pieces to the planner."""

import bisect
from collections.abc import Callable, Iterable
from dataclasses import replace

from replay.errors import InputError
from replay.model.text import some_of
from replay.model.units import PAGE_SIZE, format_lsn
from replay.sources.listing import File
from replay.sources.packing.source import Source
from replay.sources.wal import pieces, plan
from replay.sources.wal.pieces import Header, Piece
from replay.sources.wal.plan import WalPlan


class WalFiles:
    def __init__(self, add_unpacked: Callable[[File], None]) -> None:
        self._add_unpacked = add_unpacked  # Unpacks a file, and brings the copy back here.
        self._pieces: list[list[Piece]] = []  # For each file.
        self._histories: dict[int, list[Source]] = {}
        self._unwritten: dict[File, str] = {}

    def add_history(self, timeline: int, source: Source) -> None:
        self._histories.setdefault(timeline, []).append(source)

    def add_unwritten(self, file: File, why: str) -> None:
        self._unwritten[file] = why

    def _keep(self, file: File, found: Iterable[Piece]) -> None:
        source = replace(file.source, inode=file.inode)
        self._pieces.append([replace(each, source=source, packing=file.packing) for each in found])

    def _add_recycled(self, file: File, lsn: int) -> None:
        why = f"recycled: its WAL, from {format_lsn(lsn)}, is older than its name says"
        self.add_unwritten(file, why)

    def _add_if_rewritten(self, file: File, head: bytes) -> bool:
        """A running server may have begun this segment since `head` was read."""
        now = file.source.read(0, PAGE_SIZE)
        header = pieces.parse_header(now, file.source.label)
        if header is None or header == pieces.parse_header(head, file.source.label):
            return False
        self.add(file, now)
        return True

    def add(self, file: File, head: bytes) -> None:
        source = file.source
        header = pieces.parse_header(head, source.label)
        assert header
        name = pieces.parse_name(file.name) if header.segment_size else None
        named_lsn = name.lsn(header.segment_size) if name else None
        timeline = name.timeline if name and header.lsn == named_lsn else 0
        if name and pieces.contradicts_name(source, header, name):
            if self._add_if_rewritten(file, head):
                return
            raise pieces.bad_first_page(source, name.lsn(header.segment_size))
        if named_lsn is not None and header.lsn < named_lsn:
            self._add_recycled(file, header.lsn)
            return
        if pieces.is_only_a_header(head, header) and self.add_late_start(file, header):
            return
        if source.packed and timeline:
            self._keep(file, [Piece(source, 0, header.segment_size, header, timeline)])
        elif source.packed:
            self._add_unpacked(file)
        else:
            first, *others = pieces.pieces_of(source, header)
            self._keep(file, [replace(first, timeline=timeline), *others])

    def add_late_start(self, file: File, first_header: Header | None = None) -> bool:
        """For a file that starts with zeros, or with only `first_header`. False if no page of
        its segment follows them.
        """
        source, name = file.source, pieces.parse_name(file.name)
        found = pieces.first_wal_page(source, PAGE_SIZE, pieces.LARGEST_SEGMENT)
        if found is None:
            return False
        offset, header = found
        start = header.lsn - offset
        if first_header and start != first_header.lsn:
            return False
        if source.packed:
            self._add_unpacked(file)
            return True
        if first_header is None and self._add_if_rewritten(file, b""):
            return True
        size = source.stored_size()
        segment_size = size if name and pieces.can_start_segment(start, size) else 0
        if name and segment_size and start < name.lsn(segment_size):
            self._add_recycled(file, header.lsn)
            return True
        first, *others = pieces.pieces_of(source, header, offset)
        if not header.segment_size:  # Otherwise the zeros are a whole segment, in a joined file.
            segment = first_header or header._replace(lsn=start, segment_size=segment_size)
            first = replace(first, timeline=name.timeline if name else 0, starts_late_in=segment)
        self._keep(file, [first, *others])
        return True

    def _check_unwritten(self, planned: WalPlan) -> None:
        """A segment without WAL is normal only past the end."""
        for file, why in self._unwritten.items():
            name = pieces.parse_name(file.name)
            if name is None or not planned.segment_size:
                continue
            lsn = name.lsn(planned.segment_size)
            at = bisect.bisect_left(planned.pieces, lsn, key=lambda piece: piece.lsn)
            for later in planned.pieces[at : at + 1]:
                if later.lsn > lsn and later.timeline == name.timeline:
                    raise InputError(
                        f"{file.source.label}: damaged at LSN {format_lsn(lsn)} ({why}), with "
                        f"valid WAL after it at {format_lsn(later.lsn)}"
                    )

    def plan(self, notes: list[str]) -> WalPlan | None:
        if self._unwritten:
            named = [f"{file.source.label} ({why})" for file, why in self._unwritten.items()]
            notes.append(f"There is no WAL in {some_of(sorted(named))}.")
        by_label = sorted(self._pieces, key=lambda of_file: of_file[0].source.label)
        planned = plan.plan([piece for of_file in by_label for piece in of_file], self._histories)
        if planned:
            self._check_unwritten(planned)
        return planned
