"""Give each sample of a recording to the query that its process was working on."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from replay.jobs.profile.analysis import Analysis
from replay.jobs.profile.attribution import repeats, tables
from replay.jobs.profile.attribution.tables import Placed
from replay.jobs.profile.attribution.timeline import Timeline
from replay.jobs.profile.share import wilson
from replay.jobs.profile.stacks import KERNEL, Frame, Stack
from replay.results.attribution import QueryCost
from replay.results.profile import COMPRESSION, DECOMPRESSION, FETCHING, ProfileResult, Share

UNKNOWN = 0  # In place of a query id. None stands for work outside any query.

_MOST_QUERIES = 1000
_WORKER_START_NS = 500_000_000
# A probe's trap, and what our events add to each fork, exit and switch between processes.
_IN_PROBE = re.compile(
    r"(asm_)?exc_(int3|debug)|.*uprobe_(notify|dispatcher|perf)|handle_swbp"
    r"|_*perf_event_((init|exit)_task|task_sched_(in|out))"
)
_IN_STATEMENT = {"PortalRun", "standard_ExecutorRun", "standard_planner", "ParallelQueryMain"}
_STARTS_OR_ENDS_SESSION = {"InitPostgres", "proc_exit", "do_exit", "exit"}


def is_in_probe(frame: Frame) -> bool:
    if frame.place == KERNEL:
        return _IN_PROBE.match(frame.symbol) is not None
    return frame.place == "uprobes"  # Where the kernel single-steps a probed instruction.


def _passes(stack: Stack, functions: set[str]) -> bool:
    return any(frame.symbol in functions for frame in stack.frames)


def owners(analysis: Analysis, timeline: Timeline) -> list[int | None]:
    """For each sample a query id, or UNKNOWN, or None."""
    samples = analysis.recording.timeline
    pids = np.array([sample.stack.pid for sample in samples], np.int64)
    times = np.array([sample.time for sample in samples], np.int64)
    now, soon = timeline.at(pids, times), timeline.at(pids, times + _WORKER_START_NS)

    def owner(stack: Stack, query_id: int, execution: int, next_id: int) -> int | None:
        kind = analysis.process_kind(stack)
        if kind == "parallel worker":  # It exists for one query, whose id it learns late.
            return query_id or next_id
        if _passes(stack, _STARTS_OR_ENDS_SESSION):
            return None
        if query_id or (kind == "backend" and execution) or _passes(stack, _IN_STATEMENT):
            return query_id
        return None

    stacks = (sample.stack for sample in samples)
    ids, executions, next_ids = now.query_ids, now.executions, soon.query_ids
    return list(map(owner, stacks, ids.tolist(), executions.tolist(), next_ids.tolist()))


def by_query(
    profile: ProfileResult,
    analysis: Analysis,
    sample_owners: Sequence[int | None],
    placed: Sequence[Placed],
) -> list[QueryCost]:
    """Without texts. The queries that spend most on TOAST come first, and then the busiest."""
    recording = analysis.recording
    all_weight = recording.weights.total()
    weights: defaultdict[int, Counter[str | None]] = defaultdict(Counter)
    unseen: defaultdict[int, Counter[str]] = defaultdict(Counter)
    for sample, query_id in zip(recording.timeline, sample_owners, strict=True):
        if not query_id:
            continue
        finding = analysis.finding(sample.stack)
        weights[query_id][finding.activity] += sample.weight
        if finding.gap:
            unseen[query_id].update({DECOMPRESSION: sample.weight, COMPRESSION: sample.weight})
        if finding.may_hide_fetching:
            unseen[query_id][FETCHING] += sample.weight
    reads: defaultdict[int, list[Placed]] = defaultdict(list)
    for each in placed:
        reads[each.read.query_id].append(each)

    def share(weight: int, of_all: Share | None) -> float | None:
        return None if of_all is None or of_all.share is None else weight / all_weight

    def interval(weight: int, unseen_weight: int = 0) -> list[float]:
        low, high = wilson(weight / all_weight, recording.samples)
        return [low, min(high + unseen_weight / all_weight, 1)]

    def cost(query_id: int) -> QueryCost:
        spent, hidden = weights[query_id], unseen[query_id]
        of_data = tables.total(
            [each.read for each in reads[query_id] if not each.read.is_statistics]
        )
        bytes_by_table: defaultdict[str, float] = defaultdict(float)
        for read, table, _ in reads[query_id]:
            if table:
                bytes_by_table[table.name] += read.weight * read.read_bytes
        return QueryCost(
            query_id=query_id,
            query=None,
            cpu_share=spent.total() / all_weight,
            cpu_interval=interval(spent.total()),
            decompression_share=share(spent[DECOMPRESSION], profile.decompression),
            decompression_interval=interval(spent[DECOMPRESSION], hidden[DECOMPRESSION]),
            fetching_share=share(spent[FETCHING], profile.fetching),
            fetching_interval=interval(spent[FETCHING], hidden[FETCHING]),
            compression_share=share(spent[COMPRESSION], profile.compression),
            compression_interval=interval(spent[COMPRESSION], hidden[COMPRESSION]),
            detoastings=of_data.values,
            repeated=of_data.repeated,
            tables=sorted(bytes_by_table, key=lambda name: -bytes_by_table[name]),
            repeats=repeats.of_query(
                reads[query_id], (spent[DECOMPRESSION] + spent[FETCHING]) / all_weight
            ),
        )

    costs = sorted(map(cost, list(weights)), key=lambda row: (-row.toast_share, -row.cpu_share))
    return costs[:_MOST_QUERIES]


def root_labels(costs: Sequence[QueryCost]) -> Mapping[int | None, str]:
    """For a flame graph. Work outside queries keeps its kind of process."""
    labels: dict[int | None, str] = {None: "", UNKNOWN: "query without a known id"}
    for row in costs:
        labels[row.query_id] = f"{(row.query or '')[:120]} [query {row.query_id}]".lstrip()
    return labels
