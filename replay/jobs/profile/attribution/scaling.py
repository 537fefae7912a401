"""How many reads of the whole profile each observed read stands for."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from replay.jobs.profile.attribution.timeline import Statements, Timeline
from replay.jobs.profile.attribution.watcher import Observations, Turn
from replay.model.blobs import Array

# A query that fits into a turn shows its reads for one run almost at once. A longer one needs many
# runs, and until then time is the better guide.
_FEWEST_RUNS_IF_SHORT, _FEWEST_RUNS = 3, 30
_STEADYING_SAMPLES = 5  # So that a few samples, all in probes, do not give a huge factor.


class ProbeSamples(NamedTuple):
    """All samples of a profile."""

    times: Array
    is_in_probe: Array


def _turn_numbers(turns: Sequence[Turn], times: Array) -> Array:
    """-1 for a time between turns."""
    starts, ends = np.array([(turn.start, turn.end) for turn in turns], np.int64).T
    latest = np.searchsorted(starts, times.astype(np.int64), side="right") - 1
    return np.where((latest >= 0) & (times < ends[latest]), latest, -1)


def _short_queries(seen: Observations, statements: Statements) -> set[int]:
    """Those whose reads mostly belong to runs that began in the same turn."""
    turn_starts = np.repeat([t.start for t in seen.turns], [len(t.reads) for t in seen.turns])
    began_in_turn = statements.executions >= turn_starts
    query_ids, groups = np.unique(statements.query_ids, return_inverse=True)
    return set(query_ids[np.bincount(groups, began_in_turn) > np.bincount(groups) / 2].tolist())


def _by_statements(seen: Observations, timeline: Timeline, short: set[int]) -> dict[int, float]:
    """For each frequent query, how many times it began for each time that it began in a turn."""
    ran, ran_in_turns = Counter[int](), Counter[int]()
    for records in timeline.batches():
        records = records[
            (seen.turns[0].start <= records["since"]) & (records["since"] < seen.ended)
        ]
        is_in_turn = _turn_numbers(seen.turns, records["since"]) >= 0
        ran.update(records["query_id"].tolist())
        ran_in_turns.update(records["query_id"][is_in_turn].tolist())
    return {
        query_id: ran[query_id] / count
        for query_id, count in ran_in_turns.items()
        if query_id and count >= (_FEWEST_RUNS_IF_SHORT if query_id in short else _FEWEST_RUNS)
    }


def _slowdown(seen: Observations, samples: ProbeSamples) -> float:
    """How much faster the server worked in general than during the turns."""
    in_turns = samples.is_in_probe[_turn_numbers(seen.turns, samples.times) >= 0]
    usual = float(samples.is_in_probe.mean())
    slowed = (in_turns.sum() + usual * _STEADYING_SAMPLES) / (len(in_turns) + _STEADYING_SAMPLES)
    return float((1 - usual) / (1 - slowed))


def weights(
    seen: Observations, timeline: Timeline, samples: ProbeSamples, statements: Statements
) -> Array:
    """For the reads of all turns, which these statements made.

    Scaling by time alone would count too few, because the probes slow the server during a turn.
    """
    slowdown = _slowdown(seen, samples)
    represented_seconds = sum(turn.weight * (turn.end - turn.start) for turn in seen.turns) / 1e9
    by_time = np.repeat([t.weight for t in seen.turns], [len(t.reads) for t in seen.turns])
    scaled: Array = by_time * seen.seconds / represented_seconds * slowdown
    by_query = _by_statements(seen, timeline, _short_queries(seen, statements))
    pairs = zip(statements.query_ids.tolist(), scaled.tolist(), strict=True)
    return np.array([by_query.get(query_id, weight) for query_id, weight in pairs])
