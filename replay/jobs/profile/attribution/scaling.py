"""How many reads of the whole profile each observed read stands for."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from replay.jobs.profile.attribution.timeline import Statements, Timeline
from replay.jobs.profile.attribution.watcher import Observations, Turn
from replay.model.blobs import Array

# A run that lies wholly in a turn shows all its reads, so a few are enough. Runs that the turns cut
# even out only when they are many, and until then time is the better guide.
_FEWEST_WHOLE_RUNS, _FEWEST_CUT_RUNS = 3, 30
_NEVER = np.iinfo(np.int64).max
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


def _time_left(seen: Observations, times: Array) -> Array:
    """Until the probes on values next came off. -1 for a moment between turns."""
    turns = seen.turns
    numbers, ends = _turn_numbers(turns, times), np.array([turn.end for turn in turns], np.int64)
    for number in reversed(range(len(turns) - 1)):
        if turns[number].end == turns[number + 1].start:
            ends[number] = ends[number + 1]
    ends[ends == seen.ended] = _NEVER  # What they miss after the profile does not count.
    return np.where(numbers >= 0, ends[numbers] - times.astype(np.int64), -1)


@dataclass
class _Runs:
    """Those of one query."""

    span: int  # The longest that a run was seen to take from its start to a read, in nanoseconds.
    in_all: int = 0
    begun_in_turns: int = 0
    whole: int = 0  # These began at least `span` before the end of their turn.

    def weight(self, time_left: int, by_time: float) -> float:
        """Of a read whose run began with `time_left` in a turn."""
        if self.whole >= max(_FEWEST_WHOLE_RUNS, self.begun_in_turns / 2):
            return self.in_all / self.whole if time_left >= self.span else 0.0
        if self.begun_in_turns >= _FEWEST_CUT_RUNS:
            return self.in_all / self.begun_in_turns
        return by_time


def _runs(seen: Observations, timeline: Timeline, statements: Statements) -> dict[int, _Runs]:
    """For each query that was seen to read."""
    query_ids, groups = np.unique(statements.query_ids, return_inverse=True)
    times = np.concatenate([turn.reads["time"] for turn in seen.turns])
    spans = np.zeros(len(query_ids), np.int64)
    np.maximum.at(spans, groups, (times - statements.executions).astype(np.int64))
    counts = np.zeros((3, len(query_ids)), np.int64)
    for batch in timeline.batches():
        is_in_time = (seen.turns[0].start <= batch["since"]) & (batch["since"] < seen.ended)
        records = batch[is_in_time & np.isin(batch["query_id"], query_ids[query_ids != 0])]
        groups = np.searchsorted(query_ids, records["query_id"])
        left = _time_left(seen, records["since"])
        for count, counted in zip(
            counts, (groups, groups[left >= 0], groups[left >= spans[groups]]), strict=True
        ):
            count += np.bincount(counted, minlength=len(query_ids))
    return dict(zip(query_ids.tolist(), map(_Runs, spans.tolist(), *counts.tolist()), strict=True))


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

    A read weighs nothing if other runs stand for its own, which a turn may have cut.
    Scaling by time alone would count too few, because the probes slow the server during a turn.
    """
    slowdown = _slowdown(seen, samples)
    represented_seconds = sum(turn.weight * (turn.end - turn.start) for turn in seen.turns) / 1e9
    by_time = np.repeat([t.weight for t in seen.turns], [len(t.reads) for t in seen.turns])
    scaled: Array = by_time * seen.seconds / represented_seconds * slowdown
    runs, left = _runs(seen, timeline, statements), _time_left(seen, statements.executions)
    reads = zip(statements.query_ids.tolist(), left.tolist(), scaled.tolist(), strict=True)
    return np.array([runs[query_id].weight(*read) for query_id, *read in reads])
