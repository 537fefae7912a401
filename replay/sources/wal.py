"""Read planned WAL: join the walks of its pieces, and tell its end from damage."""

from collections.abc import Iterator
from concurrent.futures import Executor
from dataclasses import replace

from replay.errors import InputError
from replay.model.summary import CommitSpan, Summary, WalFacts
from replay.model.units import PAGE_SIZE, Units, format_lsn
from replay.sources.datums import DatumMerger
from replay.sources.wal_pieces import Piece
from replay.sources.wal_plan import WalPlan
from replay.sources.wal_walk import Stop, Task, Walk, piece_blocks, walk
from replay.system.parallel import ordered_map

_PAGE_PAYLOAD = PAGE_SIZE - 24


class _Chain:
    """Checks that each piece's first record points back to the last one read."""

    def __init__(self, plan: WalPlan) -> None:
        self._plan = plan
        self._previous: Piece | None = None
        self._run_start = 0  # Of the pieces since the last gap.
        self._last_read = 0  # In this run.
        self._stopped: Walk | None = None  # The walk of the last record, or a worse one since.
        self.gaps: list[str] = []

    def _where(self, stopped: Walk) -> str:
        at_edge = stopped.stop in (Stop.CUT, Stop.RANGE_DONE)
        return self._plan.label_at(stopped.stop_lsn - at_edge)

    def _damage(self, stopped: Walk, valid_lsn: int) -> InputError:
        what = "the file is cut short" if stopped.stop == Stop.CUT else stopped.stop.value
        later = f", with valid WAL after it at {format_lsn(valid_lsn)}" if valid_lsn else ""
        return InputError(
            f"{self._where(stopped)}: damaged at LSN {format_lsn(stopped.stop_lsn)}: {what}{later}"
        )

    def _adjoins(self, before: Piece, piece: Piece) -> bool:
        """A segment that is cut short still adjoins the next; its records decide the rest."""
        size = self._plan.segment_size or 1
        next_segment = -(-before.end // size) * size
        return piece.lsn in (before.end, next_segment) and piece.lsn <= before.valid_to

    def _enter(self, piece: Piece) -> None:
        before, self._previous = self._previous, piece
        if before and self._adjoins(before, piece):
            return
        if before:
            self.gaps.append(
                f"{format_lsn(min(before.end, before.valid_to))} to {format_lsn(piece.lsn)}, "
                f"between {before.source.label} and {piece.source.label}"
            )
        self._run_start, self._last_read = piece.lsn, 0
        if self._stopped and not self._stopped.stop.is_bad:
            self._stopped = None

    def add(self, piece: Piece, walked: Walk) -> None:
        self._enter(piece)
        stopped = self._stopped
        if walked.first_read:
            if self._last_read:
                linked = walked.first_link == self._last_read
            else:  # The first record since a gap: nothing may have been lost before it.
                linked = not stopped or (
                    walked.first_link < self._run_start and not stopped.stop.is_bad
                )
            if not linked and stopped and not stopped.stop.is_clean:
                raise self._damage(stopped, walked.first_read)
            if not linked:
                raise InputError(
                    f"{piece.source.label}: the record at LSN {format_lsn(walked.first_read)} does "
                    f"not follow the one at {format_lsn(self._last_read)}; the files are from "
                    "different histories, or a timeline's first segment is missing"
                )
            self._last_read = walked.last_read
        if walked.first_read or not stopped or stopped.stop == Stop.RANGE_DONE:
            self._stopped = walked
        # With one record read, a sound record that points elsewhere means a wrong page address.
        misplaced = walked.stop == Stop.BAD_LINK and walked.first_read == walked.last_read
        if walked.valid_after or misplaced or walked.stop == Stop.BAD_LAYOUT:
            raise self._damage(walked, walked.valid_after)

    def end(self) -> str:
        stopped = self._stopped
        if stopped is None:
            return ""
        what = stopped.stop.value
        if stopped.stop in (Stop.CUT, Stop.RANGE_DONE):
            size = self._plan.segment_size
            whole = size and stopped.stop_lsn % size == 0
            what = "the end of a segment" if whole else "the end of a file that is cut short"
        return f"{what}, at LSN {format_lsn(stopped.stop_lsn)} in {self._where(stopped)}"


def _tasks(plan: WalPlan, template: Task) -> Iterator[Task]:
    for index, piece in enumerate(plan.pieces):
        yield replace(template, piece=piece, following=plan.following(index))


def read(
    plan: WalPlan,
    summary: Summary,
    *,
    lsns: tuple[int, int],
    keep_images: bool,
    find_datums: bool,
    executor: Executor | None,
) -> Iterator[Units]:
    """Yield page images and datums, and fill in the summary's facts about the WAL."""
    facts = WalFacts(plan.major, plan.system_id, plan.segment_size)
    facts.timelines = sorted({piece.timeline for piece in plan.pieces})
    template = Task(plan.pieces[0], (), plan.segment_size, lsns, keep_images, find_datums)
    chain, merger = _Chain(plan), DatumMerger(summary, repeats=True)
    records = padded_bytes = 0
    commits: dict[int, CommitSpan] = {}  # By the number of gaps before them.
    walks = ordered_map(walk, _tasks(plan, template), executor)
    for walked, piece in zip(walks, plan.pieces, strict=True):
        chain.add(piece, walked)
        records += walked.records
        padded_bytes += walked.padded_bytes
        facts.record_bytes += walked.record_bytes
        facts.first_lsn = facts.first_lsn or walked.first_lsn
        facts.last_lsn = walked.last_lsn or facts.last_lsn
        if walked.first_commit_lsn:
            ends = {"last_lsn": walked.last_commit_lsn, "last_time": walked.last_commit}
            first = CommitSpan(walked.first_commit_lsn, first_time=walked.first_commit, **ends)
            commits[len(chain.gaps)] = commits.get(len(chain.gaps), first)._replace(**ends)
        summary.fingerprint += walked.fingerprint
        yield walked.images
        if walked.findings:
            yield from merger.add(walked.findings)
    yield from merger.finish()
    facts.records, facts.gaps, facts.end = records, chain.gaps, chain.end()
    facts.commits = list(commits.values())
    facts.span_bytes = padded_bytes * PAGE_SIZE // _PAGE_PAYLOAD
    summary.merge(Summary(wal=facts, notes=plan.notes))


Stretch = list[tuple[Piece, bytes]]


def first_pages(plan: WalPlan, size: int, lsns: tuple[int, int]) -> Stretch:
    """The first `size` bytes or so of pages in an LSN range, without what lies after their end."""
    stretch: Stretch = []
    for piece in plan.pieces:
        if size <= 0:
            break
        if piece.end <= lsns[0] or piece.lsn >= lsns[1]:
            continue
        walked = walk(Task(piece, segment_size=plan.segment_size))
        end = walked.stop_lsn if walked.stop == Stop.CUT else walked.read_end
        start = max(lsns[0] - piece.lsn, 0) // PAGE_SIZE * PAGE_SIZE
        length = min(min(end, lsns[1]) - piece.lsn - start, max(size, PAGE_SIZE))
        if length > 0:
            pages = bytes(next(piece_blocks(piece, length, start), b""))
            header = piece.header._replace(lsn=piece.lsn + start)
            stretch.append((replace(piece, length=len(pages), header=header), pages))
            size -= length
    return stretch
