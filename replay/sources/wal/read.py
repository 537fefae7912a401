"""Read planned WAL: its page images, its datums, and the facts about it."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from replay.errors import InputError
from replay.model.selection import in_lsn_range
from replay.model.summary import Summary
from replay.model.text import some_of
from replay.model.units import PAGE_SIZE, Units
from replay.model.wal_facts import Accounts, Checkpoint, CommitSpan, WalFacts, add_accounts
from replay.sources.heap.datums import DatumMerger
from replay.sources.packing.codecs import PLAIN
from replay.sources.packing.source import VanishedError
from replay.sources.protocol import Request
from replay.sources.wal.chain import Chain
from replay.sources.wal.page_size import check_page_size
from replay.sources.wal.pieces import Piece
from replay.sources.wal.plan import WalPlan
from replay.sources.wal.walk import CLEAN_STOPS, Walk, WalkTask, walk
from replay.system.parallel import ordered_map

_PAGE_PAYLOAD = PAGE_SIZE - 24
# In the order of their numbers, and spelled as by pg_waldump. The last is new in PostgreSQL 19.
_RESOURCE_MANAGERS = """
    XLOG Transaction Storage CLOG Database Tablespace MultiXact RelMap Standby Heap2 Heap Btree Hash
    Gin Gist Sequence SPGist BRIN CommitTs ReplicationOrigin Generic LogicalMessage XLOG2"""
_RMGR_NAMES = dict(enumerate(_RESOURCE_MANAGERS.split()))


class _Tally:
    """Adds up the walks."""

    def __init__(self, plan: WalPlan) -> None:
        self._facts = WalFacts(plan.major, plan.system_id, plan.segment_size)
        self._facts.timelines = sorted({piece.timeline for piece in plan.pieces})
        self._padded_bytes = 0
        self._commits: dict[int, CommitSpan] = {}  # By the number of gaps before them.
        self._checkpoints: list[Checkpoint] = []
        self._by_relation: Accounts = {}
        self._by_rmgr: Accounts = {}

    def add(self, walked: Walk, run: int) -> None:
        facts, counts, commits = self._facts, walked.counts, walked.commits
        self._padded_bytes += counts.padded_bytes
        facts.first_lsn = facts.first_lsn or counts.first_lsn
        facts.last_lsn = counts.last_lsn or facts.last_lsn
        if commits.first_lsn:
            self._commits[run] = self._commits.get(run, commits)._replace(
                last_lsn=commits.last_lsn, last_time=commits.last_time
            )
        self._checkpoints += [checkpoint._replace(run=run) for checkpoint in walked.checkpoints]
        add_accounts(self._by_relation, (pair for pair in walked.by_relation if pair[1].bytes))
        add_accounts(
            self._by_rmgr,
            ((_RMGR_NAMES.get(rmgr, f"custom{rmgr:03}"), each) for rmgr, each in walked.by_rmgr),
        )

    def facts(self) -> WalFacts:
        return replace(
            self._facts,
            records=sum(account.records for account in self._by_rmgr.values()),
            record_bytes=sum(account.bytes for account in self._by_rmgr.values()),
            span_bytes=self._padded_bytes * PAGE_SIZE // _PAGE_PAYLOAD,
            commits=list(self._commits.values()),
            checkpoints=self._checkpoints,
            by_relation=self._by_relation,
            by_rmgr=self._by_rmgr,
        )


def _walk_if_there(task: WalkTask) -> Walk | None:
    try:
        return walk(task)
    except VanishedError:
        return None


def _catch_up(chain: Chain, unfinished: WalkTask, piece: Piece, walked: Walk) -> Iterator[Walk]:
    """A running server may have finished a record, or recycled its file, between two walks."""
    start, end = unfinished.lsns
    if rest := _walk_if_there(replace(unfinished, lsns=(max(start, chain.last_read + 1), end))):
        chain.catch_up(rest)
        yield rest
    files = [each.source.path for each in (unfinished.piece, *unfinished.following)]
    if chain.misses_records_before(walked) and not all(map(Path.exists, files)):
        chain.lose_records_before(piece, walked)


@dataclass(frozen=True)
class WalSource:
    plan: WalPlan

    def _tasks(self, request: Request) -> list[WalkTask]:
        return [
            WalkTask(
                piece,
                self.plan.following(index),
                self.plan.segment_size,
                request.lsns,
                keep_images=request.keep_bytes,
                find_datums=request.find_datums,
            )
            for index, piece in enumerate(self.plan.pieces)
        ]

    def _chained_walks(self, request: Request, chain: Chain, notes: list[str]) -> Iterator[Walk]:
        tasks, vanished = self._tasks(request), []
        unfinished: WalkTask | None = None
        page_size_is_checked = False
        walks = ordered_map(_walk_if_there, tasks, request.executor)
        for task, walked in zip(tasks, walks, strict=True):
            if walked is None:
                vanished.append(task.piece.source.label)
                chain.lose_piece()
                continue
            if walked.telling_image and not page_size_is_checked:
                check_page_size(walked.telling_image, task.piece.source.label)
                page_size_is_checked = True
            chain.enter(task.piece)
            if unfinished and chain.misses_records_before(walked):
                yield from _catch_up(chain, unfinished, task.piece, walked)
            if chain.is_left_over(task.piece, walked):
                continue
            chain.add(task.piece, walked)
            if walked.stop not in CLEAN_STOPS:
                unfinished = task
            yield walked
        labels = list(dict.fromkeys(vanished))
        if len(vanished) == len(tasks):
            raise InputError(f"{some_of(labels)}: recycled or removed before it could be read")
        if vanished:
            notes.append(f"Left out, as recycled or removed during the run: {some_of(labels)}.")

    def _packing(self, lsns: tuple[int, int]) -> dict[str, int]:
        sizes: Counter[str] = Counter()
        for piece in self.plan.pieces:
            if piece.packing != PLAIN and piece.lsn < lsns[1] and piece.end > lsns[0]:
                sizes[piece.packing] += piece.length
        return dict(sizes)

    def _batches(self, request: Request, summary: Summary) -> Iterator[Units]:
        chain, tally = Chain(self.plan), _Tally(self.plan)
        merger = DatumMerger(summary, repeats=True)
        summary.notes += self.plan.notes
        for walked in self._chained_walks(request, chain, summary.notes):
            tally.add(walked, len(chain.gaps))
            summary.fingerprint += walked.counts.fingerprint
            yield walked.images
            if walked.datum_parts:
                yield from merger.add(walked.datum_parts)
        yield from merger.finish()
        summary.searched_datums = request.find_datums
        summary.wal = replace(
            tally.facts(), gaps=chain.gaps, end=chain.end(), packing=self._packing(request.lsns)
        )

    def units(self, request: Request, summary: Summary) -> Iterator[Units]:
        for batch in self._batches(request, summary):
            units = in_lsn_range(batch, request.lsns)
            summary.add(units)
            yield units
