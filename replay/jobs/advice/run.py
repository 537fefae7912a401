"""Advice for an input, a server or both."""

import datetime
import os
from collections.abc import Iterator, Sequence

import numpy as np

from replay.errors import ReplayError
from replay.jobs.advice import projection
from replay.jobs.advice.costs import ServerTimer, Timer
from replay.jobs.advice.gathering import Gathered, gather
from replay.jobs.advice.migration.script import script
from replay.jobs.advice.sample import Collector
from replay.jobs.advice.toast import run as toast
from replay.jobs.advice.wal import predict
from replay.jobs.advice.wal import run as wal
from replay.jobs.scan.result import describe_input
from replay.results import saved, words
from replay.results.advise import AdviseResult, ColumnAdvice
from replay.results.advise_recommendation import Recommendation
from replay.results.advise_wal import Goal, WalAdvice
from replay.results.profile import ProfileResult
from replay.system.files import StrPath
from replay.system.outputs import Guard, atomic_output, check_output
from replay.system.progress import Progress, silent
from replay.trace.reading import Paths, Reading
from replay.trace.trace import Trace

_SAMPLE_BYTES = 64 << 20


def _advise_on_wal(
    gathered: Gathered, timer: Timer, goal: Goal | None, progress: Progress
) -> tuple[WalAdvice | None, Recommendation | None]:
    images = gathered.sample.images
    costs = timer(images, np.zeros(len(images), np.intp), predict.CODECS)[0] if len(images) else {}
    return wal.advise(
        images,
        gathered.summary,
        costs,
        plan=gathered.wal_plan,
        goal=goal,
        progress=progress,
    )


def _notes(gathered: Gathered, shown: Sequence[ColumnAdvice], seed: int) -> Iterator[str]:
    images, parts = gathered.sample.images, []
    if images.is_sample:
        parts.append(words.counted(len(images), "page image"))
    if any(column.sampled_values < column.values for column in shown):
        parts.append(words.counted(sum(column.sampled_values for column in shown), "value"))
    if parts:
        yield f"The predictions are from a sample of {words.listed(parts)} (seed {seed})."
    columns = gathered.summary.columns
    if sampled := list(dict.fromkeys(column.relation for column in columns if column.from_blocks)):
        yield f"Only a sample of the blocks was counted in {words.listed(sampled)}."


def advise(
    source: Paths | Trace | None = None,
    *,
    dsn: str | None = None,
    reading: Reading | None = None,
    goal: Goal | None = None,
    sql: StrPath | None = None,
    profile: StrPath | ProfileResult | None = None,
    sample_bytes: int | None = None,
    seed: int = 0,
    pg: StrPath | None = None,
    timer: Timer | None = None,
    progress: Progress = silent,
) -> AdviseResult:
    """What each setting would store and cost, and which to use.

    With `dsn`, the values come from that server's tables, and `source` is its WAL. `sql` names the
    file for the migration. `profile` weighs the columns by how they are read, and adds a projected
    speed-up. `timer` gives the codecs' costs, in place of timing them on this machine.
    """
    reading = (reading or Reading()).with_dsn(dsn)
    if source is None and reading.dsn is None:
        raise ReplayError("give an input, a dsn or both")
    if sql is not None:
        check_output(sql)
    notes: list[str] = []
    timer = timer or ServerTimer(pg, notes)
    with Guard(sql):
        measured = None if profile is None else saved.load(profile, ProfileResult)
        if measured:
            projection.check_profile(measured)
        collector = Collector(sample_bytes or _SAMPLE_BYTES, seed)
        with gather(source, reading, collector, progress) as gathered:
            for_wal, on_wal = _advise_on_wal(gathered, timer, goal, progress)
        summary, server = gathered.summary, gathered.summary.server
        if sql is not None and not server:
            raise ReplayError(
                "--sql needs to know the tables: give --dsn, or a new capture from the server"
            )
        progress("weighing the columns", None)
        for_toast = toast.advise(gathered.sample, summary, timer, measured)
        if sql is not None:
            with atomic_output(sql) as draft:
                draft.write_bytes(script(for_toast.migration))
        return AdviseResult(
            digest=summary.digest,
            database=server.database if server else None,
            date=server.captured_at if server else datetime.date.today().isoformat(),
            input=describe_input(summary),
            wal=for_wal,
            tables=for_toast.tables,
            total=for_toast.total,
            statistics_since=server.stats_since if server else None,
            columns=for_toast.columns,
            projection=projection.project(measured, for_wal, for_toast) if measured else None,
            recommendations=([on_wal] if on_wal else []) + for_toast.recommendations,
            script=None if sql is None else os.fspath(sql),
            notes=[*notes, *_notes(gathered, for_toast.columns, seed)],
        )
