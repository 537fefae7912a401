"""Watch a server while it is recorded, and add its queries and tables to the profile."""

import contextlib
import dataclasses
import itertools
import time
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from replay.errors import ReplayError, UnavailableError
from replay.jobs.profile import folding
from replay.jobs.profile.analysis import Analysis
from replay.jobs.profile.attribution import names, queries, reads, scaling, tables, watcher
from replay.jobs.profile.attribution.timeline import Timeline
from replay.jobs.profile.result import profile_result
from replay.jobs.profile.stacks import Recording, Sample
from replay.postgres.connection import read_only
from replay.results.attribution import Attribution, QueryCost, Reads
from replay.results.profile import ProfileResult
from replay.system.files import scratch_folder

_MANY_UNKNOWN = 0.05
_NO_QUERY_IDS = (
    "the server gives its queries no ids. Set compute_query_id = on, which needs only a reload, or "
    "load pg_stat_statements, which also gives their texts; and leave track_activities on"
)
_UNKNOWN_QUERIES = (
    "Statements without a known id have {:.0%} of the samples. They may have failed in parsing, "
    "used the fast-path interface, or run with compute_query_id or track_activities off."
)


def _why_not(reason: object) -> str:
    return f"The profile does not say which queries and tables cost most, because {reason}."


class Attributor:
    """Watches one server if it may. Without `dsn`, its queries and tables have no names.

    Whatever goes wrong with the probes costs only the attribution, and never the profile.
    """

    def __init__(self, cleanup: contextlib.ExitStack, pid: int, dsn: str | None) -> None:
        self._dsn = dsn
        self._notes: list[str] = []
        self._failure: str | None = None
        try:
            self._probes = cleanup.enter_context(watcher.probes_for(pid))
        except UnavailableError as error:
            self._failure = str(error)
        folder = cleanup.enter_context(scratch_folder())
        self._statements = cleanup.enter_context((folder / "statements").open("w+b"))

    @contextlib.contextmanager
    def _noting_failure(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self._failure = f"the probes failed ({error.strerror})"

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        """Samples count only if they are taken during this block."""
        with contextlib.ExitStack() as watch:
            if not self._failure:
                with self._noting_failure():
                    self._seen = watch.enter_context(self._probes.watching(self._statements))
            self._ready = time.monotonic_ns()
            yield
            self._ended = time.monotonic_ns()
            with self._noting_failure():
                watch.close()
        if not self._failure and self._seen.lost_statements:
            self._failure = "the server began statements faster than replay could note them"

    def _keep_the_servers_own_work(self, recording: Recording) -> scaling.ProbeSamples:
        """Samples inside our probes would count against the queries that hit them most."""
        watched = [each for each in recording.timeline if self._ready <= each.time <= self._ended]
        frames = {frame for stack in recording.weights for frame in stack.frames}
        in_probes = set(filter(queries.is_in_probe, frames))
        is_ours = np.array([not in_probes.isdisjoint(s.stack.frames) for s in watched], bool)
        recording.replace_timeline(itertools.compress(watched, ~is_ours))
        return scaling.ProbeSamples(np.array([each.time for each in watched], np.int64), is_ours)

    def _names(self) -> names.Names | None:
        if self._dsn is None:
            self._notes.append("Queries and tables have names only in a profile made with --dsn.")
            return None
        try:
            with read_only(self._dsn) as connection:
                return names.Names(connection, self._notes)
        except ReplayError:  # Its text names the host, which no result may hold.
            self._notes.append(
                "Queries and tables have no names, as the server no longer answered."
            )
            return None

    def _why_no_query_ids(self, timeline: Timeline) -> str | None:
        if not self._probes.has_query_ids:
            return "they need compute_query_id, which came with PostgreSQL 14"
        has_ids = [batch["query_id"].any() for batch in timeline.batches()]
        return _NO_QUERY_IDS if has_ids and not any(has_ids) else None

    def _summary(
        self,
        recording: Recording,
        owners: Sequence[int | None],
        unplaced: Reads,
        probe_share: float,
    ) -> Attribution:
        weights: Counter[int | None] = Counter()
        for sample, owner in zip(recording.timeline, owners, strict=True):
            weights[owner] += sample.weight
        return Attribution(
            seconds=self._seen.seconds,
            counted_part=self._seen.counted_seconds / self._seen.seconds,
            outside_queries_share=weights[None] / weights.total(),
            unknown_query_share=weights[queries.UNKNOWN] / weights.total(),
            unplaced=unplaced,
            probe_share=probe_share,
        )

    def result(self, recording: Recording, workload: str) -> ProfileResult:
        probe_samples = self._keep_the_servers_own_work(recording)
        result = profile_result(recording, "process", workload)
        if self._failure:
            result.notes.append(_why_not(self._failure))
            return result
        analysis, seen, server = Analysis(recording), self._seen, self._names()
        timeline = Timeline(self._statements, seen.started)
        placed = tables.place(list(reads.decode(seen, timeline, probe_samples)), seen.pages, server)
        owners = queries.owners(analysis, timeline)
        if reason := self._why_no_query_ids(timeline):
            self._notes.append(f"There are no shares by query, because {reason}.")
            owners = [None if owner is None else queries.UNKNOWN for owner in owners]
        result.by_table = tables.by_table(placed)
        result.by_query = queries.by_query(result, analysis, owners, placed)
        if server and result.by_query:
            texts = server.queries([row.query_id for row in result.by_query])
            for row in result.by_query:
                row.query = texts.get(row.query_id)
        if result.by_query:
            result.stacks_by_query = _rooted_by_query(recording, owners, result.by_query)
        unplaced = tables.total([each.read for each in placed if not each.table])
        probe_share = float(probe_samples.is_in_probe.mean())
        result.attribution = self._summary(recording, owners, unplaced, probe_share)
        if not reason and (unknown := result.attribution.unknown_query_share) > _MANY_UNKNOWN:
            self._notes.append(_UNKNOWN_QUERIES.format(unknown))
        if seen.lost_reads:
            self._notes.append(f"{seen.lost_reads:,} reads came too fast to be counted.")
        result.notes += self._notes
        return result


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
