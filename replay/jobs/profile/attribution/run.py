"""Watch a server while it is recorded, and add its queries and tables to the profile."""

import contextlib
import dataclasses
import itertools
import time
from collections.abc import Iterator, Sequence

import msgspec
import numpy as np

from replay.errors import ReplayError, UnavailableError
from replay.jobs.profile import folding
from replay.jobs.profile.analysis import Analysis
from replay.jobs.profile.attribution import names, queries, reads, scaling, tables, watcher
from replay.jobs.profile.attribution.timeline import Timeline
from replay.jobs.profile.result import profile_result
from replay.jobs.profile.stacks import Recording, Sample
from replay.postgres.connection import read_only
from replay.results.attribution import Attribution, QueryCost
from replay.results.profile import ProfileResult
from replay.system.files import scratch_folder

_MANY_UNKNOWN = 0.05
_NO_QUERY_IDS = (
    "The server gives its queries no ids, so there are no shares by query. Set compute_query_id = "
    "on, which needs only a reload. For their texts too, load pg_stat_statements."
)


class Attributor:
    """Ready to watch one server. Without `dsn`, its queries and tables have no names."""

    def __init__(self, cleanup: contextlib.ExitStack, pid: int, dsn: str | None) -> None:
        self._dsn = dsn
        self._probes = cleanup.enter_context(watcher.probes_for(pid))
        folder = cleanup.enter_context(scratch_folder())
        self._statements = cleanup.enter_context((folder / "statements").open("w+b"))
        self._running: names.Running | None = None
        self._notes: list[str] = []

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        """Samples count only if they are taken during this block."""
        with self._probes.watching(self._statements) as self._seen:
            # A statement that began before the probes were there tells them nothing.
            if self._dsn is not None and self._probes.major >= watcher.FIRST_WITH_QUERY_IDS:
                with read_only(self._dsn) as connection:
                    self._running = names.running_statements(connection)
            self._ready = time.monotonic_ns()
            yield
            self._ended = time.monotonic_ns()

    def _timeline(self) -> Timeline:
        timeline = Timeline(self._statements, self._seen.started)
        if running := self._running:
            timeline.add_running(running.query_ids, self._ready)
            ours = timeline.at(np.array([running.our_pid]), np.array([running.asked_by]))
            if running.query_ids.get(running.our_pid, 0) not in (0, ours.query_ids[0]):
                raise UnavailableError(
                    "the probes missed a query of our own; this build of PostgreSQL has probably "
                    "inlined pgstat_report_query_id"
                )
        if self._seen.lost_statements:
            raise UnavailableError("the server began statements faster than replay could note them")
        return timeline

    def _keep_the_servers_own_work(self, recording: Recording) -> scaling.ProbeSamples:
        """Samples inside our probes would count against the queries that hit them most."""
        watched = [each for each in recording.timeline if self._ready <= each.time <= self._ended]
        frames = {frame for stack in recording.weights for frame in stack.frames}
        in_probes = set(filter(queries.is_in_probe, frames))
        is_ours = np.array([not in_probes.isdisjoint(s.stack.frames) for s in watched], bool)
        recording.replace_timeline(itertools.compress(watched, ~is_ours))
        return scaling.ProbeSamples(np.array([each.time for each in watched], np.int64), is_ours)

    def _named(
        self, analysis: Analysis, owners: Sequence[int | None], seen_reads: Sequence[reads.Read]
    ) -> tuple[list[tables.Placed], list[QueryCost]]:
        server = None
        if self._dsn is None:
            self._notes.append("Queries and tables have names only in a profile made with --dsn.")
        else:
            try:
                with read_only(self._dsn) as connection:
                    server = names.Names(connection)
            except ReplayError as error:
                self._notes.append(f"Queries and tables have no names ({error}).")
        placed = tables.place(seen_reads, self._seen.pages, server)
        costs = queries.by_query(analysis, owners, placed)
        if server:
            texts = server.queries([row.query_id for row in costs]) if costs else {}
            for row in costs:
                row.query = texts.get(row.query_id)
            self._notes += server.notes
        return placed, costs

    def _explain_unknown_queries(self, unknown_share: float, costs: Sequence[QueryCost]) -> None:
        if self._probes.major < watcher.FIRST_WITH_QUERY_IDS:
            self._notes.append("Shares by query need compute_query_id, which PostgreSQL 14 added.")
        elif unknown_share and not costs:
            self._notes.append(_NO_QUERY_IDS)
        elif unknown_share > _MANY_UNKNOWN:
            self._notes.append(
                f"Statements without a known id have {unknown_share:.0%} of the samples. These are "
                "failed statements, calls through the fast-path interface, sessions with "
                "compute_query_id or track_activities off, and statements that began before the "
                "profile, whose ids only members of pg_read_all_stats can see."
            )

    def result(self, recording: Recording, workload: str) -> ProfileResult:
        probe_samples = self._keep_the_servers_own_work(recording)
        result = profile_result(recording, "process", workload)
        try:
            timeline = self._timeline()
        except UnavailableError as error:
            result.notes.append(why_not(error))
            return result
        analysis, seen = Analysis(recording), self._seen
        owners = queries.owners(analysis, timeline)
        seen_reads = list(reads.decode(seen, timeline, probe_samples))
        if self._running:
            seen_reads = [read for read in seen_reads if read.pid != self._running.our_pid]
        placed, costs = self._named(analysis, owners, seen_reads)

        def share_of(wanted: int | None) -> float:
            owned = zip(recording.timeline, owners, strict=True)
            return (
                sum(s.weight for s, owner in owned if owner == wanted) / recording.weights.total()
            )

        summary = Attribution(
            seconds=seen.seconds,
            counted_part=seen.counted_seconds / seen.seconds,
            outside_queries_share=share_of(None),
            unknown_query_share=share_of(queries.UNKNOWN),
            unplaced=tables.total([each.read for each in placed if not each.table]),
            probe_share=float(probe_samples.is_in_probe.mean()),
        )
        self._explain_unknown_queries(summary.unknown_query_share, costs)
        if seen.lost_reads:
            self._notes.append(
                f"{seen.lost_reads:,} reads came too fast to note, so the counts are too low."
            )
        return msgspec.structs.replace(
            result,
            by_query=costs,
            by_table=tables.by_table(placed),
            attribution=summary,
            stacks_by_query=_rooted_by_query(recording, owners, costs) if costs else {},
            notes=[*result.notes, *self._notes],
        )


def _rooted_by_query(
    recording: Recording, owners: Sequence[int | None], costs: Sequence[QueryCost]
) -> dict[str, int]:
    labels = queries.root_labels(costs)
    rooted = dataclasses.replace(recording)
    rooted.replace_timeline(
        Sample(moment, stack._replace(root=labels.get(owner, "other queries")), weight)
        for (moment, stack, weight), owner in zip(recording.timeline, owners, strict=True)
    )
    return folding.visible(folding.fold(Analysis(rooted))[0])


def why_not(error: UnavailableError) -> str:
    return f"The profile does not say which queries and tables cost most, because {error}."
