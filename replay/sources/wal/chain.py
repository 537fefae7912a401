"""Join the walks of consecutive pieces, and tell the end of WAL from a gap and from damage."""

from replay.cyext.wal import Stop
from replay.errors import InputError
from replay.model.units import format_lsn
from replay.sources.wal.pieces import Piece
from replay.sources.wal.plan import WalPlan
from replay.sources.wal.walk import CLEAN_STOPS, Walk

_BAD_STOPS = {
    Stop.BAD_PAGE_HEADER: "a bad page header",
    Stop.BAD_CONTINUATION: "a record whose length does not fit the next page",
    Stop.BAD_LENGTH: "a record of impossible length",
    Stop.BAD_LINK: "a record that does not point back to the one before",
    Stop.BAD_CRC: "a record with a wrong checksum",
    Stop.BAD_LAYOUT: "a record whose parts do not add up",
}
_STOP_WORDS = _BAD_STOPS | {
    Stop.SWITCH: "a segment switch",
    Stop.ZEROS: "zeros",
    Stop.STALE_PAGE: "a stale page of a recycled file",
    Stop.CUT: "the file is cut short",
}
_AT_THE_END_OF_A_FILE = (Stop.CUT, Stop.RANGE_DONE)


class Chain:
    """Checks that each piece's first record points back to the last one read."""

    def __init__(self, plan: WalPlan) -> None:
        self._plan = plan
        self._previous: Piece | None = None
        self._run_start = 0  # Of the pieces since the last gap.
        self._stopped: Walk | None = None  # The walk of the last record, or a worse one since.
        self.last_read = 0  # Since the last gap.
        self.gaps: list[str] = []

    def _where(self, stopped: Walk) -> str:
        at_the_end = stopped.stop in _AT_THE_END_OF_A_FILE
        return self._plan.label_at(stopped.stop_lsn - 1 if at_the_end else stopped.stop_lsn)

    def _damage(self, stopped: Walk, valid_lsn: int) -> InputError:
        later = f", with valid WAL after it at {format_lsn(valid_lsn)}" if valid_lsn else ""
        return InputError(
            f"{self._where(stopped)}: damaged at LSN {format_lsn(stopped.stop_lsn)}: "
            f"{_STOP_WORDS[stopped.stop]}{later}"
        )

    def _adjoins(self, before: Piece, piece: Piece) -> bool:
        """A segment that is cut short still adjoins the next; its records decide the rest."""
        size = self._plan.segment_size or 1
        next_segment = -(-before.end // size) * size
        return piece.lsn in (before.end, next_segment) and piece.lsn <= before.valid_to

    def enter(self, piece: Piece) -> None:
        before, self._previous = self._previous, piece
        if before and self._adjoins(before, piece):
            return
        if before:
            self.gaps.append(
                f"{format_lsn(min(before.end, before.valid_to))} to {format_lsn(piece.lsn)}, "
                f"between {before.source.label} and {piece.source.label}"
            )
        elif piece.starts_late_in:
            self.gaps.append(
                f"{format_lsn(piece.starts_late_in.lsn)} to {format_lsn(piece.lsn)}, where "
                f"{piece.source.label} has zeros before its WAL starts"
            )
        self._run_start, self.last_read = piece.lsn, 0
        if self._stopped and self._stopped.stop not in _BAD_STOPS:
            self._stopped = None

    def lose_piece(self) -> None:
        """A file has vanished, so it is no damage that the walk before it stopped there."""
        if self._stopped and self._previous and self._stopped.stop_lsn >= self._previous.end:
            self._stopped = None

    def misses_records_before(self, walked: Walk) -> bool:
        return bool(self.last_read) and walked.first_link > self.last_read

    def catch_up(self, walked: Walk) -> None:
        """Take in a second walk of an earlier piece, whose last record is whole by now."""
        if walked.last_read > self.last_read:
            self.last_read, self._stopped = walked.last_read, walked

    def lose_records_before(self, piece: Piece, walked: Walk) -> None:
        """The file that held them has vanished."""
        self.gaps.append(
            f"after {format_lsn(self.last_read)} and before {format_lsn(walked.first_read)}, where "
            "a file was recycled during the run"
        )
        self._run_start, self.last_read, self._stopped = piece.lsn, 0, None

    def is_left_over(self, piece: Piece, walked: Walk) -> bool:
        """A standby fills a recycled page bit by bit, so an old record may follow the new bytes."""
        is_alone = walked.first_read != 0 and walked.first_read == walked.last_read
        size = self._plan.segment_size
        is_old = walked.first_link < min(self.last_read, walked.first_read - size)
        return is_alone and is_old and piece is self._plan.pieces[-1] and not walked.valid_after

    def _check_link(self, piece: Piece, walked: Walk) -> None:
        stopped = self._stopped
        if self.last_read:
            linked = walked.first_link == self.last_read
        else:  # The first record since a gap: nothing may have been lost before it.
            linked = not stopped or (
                walked.first_link < self._run_start and stopped.stop not in _BAD_STOPS
            )
        if not linked and stopped and stopped.stop not in CLEAN_STOPS:
            raise self._damage(stopped, walked.first_read)
        if not linked:
            raise InputError(
                f"{piece.source.label}: the record at LSN {format_lsn(walked.first_read)} does "
                f"not follow the one at {format_lsn(self.last_read)}; the files are from "
                "different histories, or a timeline's first segment is missing"
            )

    def add(self, piece: Piece, walked: Walk) -> None:
        # If nothing vouches for a lone record and the next points elsewhere, its page's address
        # is wrong.
        is_alone = walked.first_read == walked.last_read
        is_vouched_for = self.last_read != 0
        misplaced = walked.stop == Stop.BAD_LINK and is_alone and not is_vouched_for
        if walked.first_read:
            self._check_link(piece, walked)
            self.last_read = walked.last_read
        if walked.first_read or not self._stopped or self._stopped.stop == Stop.RANGE_DONE:
            self._stopped = walked
        if walked.valid_after or misplaced or walked.stop == Stop.BAD_LAYOUT:
            raise self._damage(walked, walked.valid_after)

    def end(self) -> str:
        stopped = self._stopped
        if stopped is None:
            return "a file that was recycled while it was being read"
        if stopped.stop in _AT_THE_END_OF_A_FILE:
            size = self._plan.segment_size
            whole = size and stopped.stop_lsn % size == 0
            what = "the end of a segment" if whole else "the end of a file that is cut short"
        else:
            what = _STOP_WORDS[stopped.stop]
        return f"{what}, at LSN {format_lsn(stopped.stop_lsn)} in {self._where(stopped)}"
