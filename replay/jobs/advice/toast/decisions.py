"""What to do with a column: its best method, unless something stands in the way."""

from dataclasses import dataclass, replace

import numpy as np

from replay.jobs.advice.methods import UNCOMPRESSED, other_codec
from replay.jobs.advice.toast import choice
from replay.jobs.advice.toast.columns import NO_GAIN
from replay.jobs.advice.toast.reads import Workload
from replay.jobs.advice.toast.subjects import Subject
from replay.jobs.advice.toast.values import Values
from replay.model.blobs import Array
from replay.model.units import LARGE_VALUE, Method

_FETCH_SECONDS = 3e-6  # About what it takes to find a cached value in the TOAST table.


@dataclass(frozen=True)
class Obstacle:
    reason: str
    is_final: bool  # Else a trial or a new capture can settle it.


@dataclass(frozen=True)
class Decision:
    subject: Subject
    best: str  # By size and codec time alone.
    old_part: float  # Of the raw bytes: in values that are worth rewriting to the best method.
    with_raw: bool  # Uncompressed values are among those.
    obstacle: Obstacle | None = None

    @property
    def alters(self) -> bool:
        return not self.obstacle and self.best != self.subject.facts.method

    @property
    def has_old_values(self) -> bool:
        return not self.obstacle and self.old_part > 0

    @property
    def rewrites(self) -> bool:
        return self.has_old_values and not self.subject.facts.update_hazard

    @property
    def old_method(self) -> str:
        """What the change leaves behind: the setting, or else the method of the old values."""
        if self.best != self.subject.facts.method:
            return self.subject.facts.method
        other = other_codec(self.best)
        return other if self.subject.values.has_method(other) else UNCOMPRESSED

    @property
    def change_to(self) -> str | None:
        return self.best if self.alters or self.rewrites else None


def _large_and_raw(values: Values) -> Array:
    rows = values.rows
    return np.asarray((rows["method"] == Method.none) & (rows["raw_size"] > LARGE_VALUE))


def _raw_values_shrink(values: Values, method: str) -> bool:
    """SQL cannot tell which of them would, so it has to pay to rewrite them all."""
    weights, raw_sizes = values.rows["weight"] * _large_and_raw(values), values.rows["raw_size"]
    saved = weights @ (raw_sizes - values.column_sizes(method))
    return bool(saved > NO_GAIN * (weights @ raw_sizes))


def old_values(values: Values, method: str, *, with_raw: bool) -> Array:
    """Which values a move to this codec changes: the other codec's, and maybe raw ones."""
    shrinks = _large_and_raw(values) & (values.stream_sizes(method) > 0)
    return np.asarray((values.rows["method"] == Method[other_codec(method)]) | (shrinks & with_raw))


def _old_part(subject: Subject, best: str, *, with_raw: bool) -> float:
    if best == UNCOMPRESSED:
        return 0
    column, rows = subject.prediction, subject.values.rows
    old, other = old_values(subject.values, best, with_raw=with_raw), other_codec(best)
    is_chosen_now = subject.facts.method != best
    if not is_chosen_now and not choice.is_worth_rewriting(column, other, best):
        old &= rows["method"] == Method.none
    part = float(np.average(old, weights=rows["weight"] * rows["raw_size"]))
    return part if is_chosen_now or part * column.raw_bytes >= choice.SMALLEST_COLUMN else 0


def _fetching_eats_the_gain(subject: Subject) -> bool:
    """Whether lz4 pushes so many values out of their row that reads may get slower."""
    values, outcomes = subject.values, subject.prediction.by_method
    fits = values.column_sizes("pglz") <= LARGE_VALUE
    pushed_out = fits & (values.column_sizes("lz4") > LARGE_VALUE)
    saved_seconds = outcomes["pglz"].read_seconds - outcomes["lz4"].read_seconds
    return bool(values.rows["weight"] @ pushed_out * _FETCH_SECONDS > saved_seconds)


def _obstacle_in_the_table(subject: Subject, best: str) -> Obstacle | None:
    facts, table = subject.facts, subject.first_table
    if table is None:
        return Obstacle(
            "This trace does not record indexes, and a change is not safe for an indexed column. "
            "Run `replay advise --dsn`, or capture again.",
            is_final=False,
        )
    if table.is_materialized_view:
        return Obstacle(
            "A materialized view copies values as its source tables store them, so it has no "
            "setting that helps. Change those tables, and then refresh the view.",
            is_final=True,
        )
    if facts.stored_in_index:
        return Obstacle(
            f"The index {facts.stored_in_index} holds these values. Under another method some "
            "could outgrow an index row (2,704 bytes in a B-tree), and then inserts and restores "
            "would fail.",
            is_final=True,
        )
    if facts.storage == "p" or (facts.storage == "m" and best == UNCOMPRESSED):
        storage = "PLAIN" if facts.storage == "p" else "MAIN"
        return Obstacle(
            f"The column has STORAGE {storage}, which keeps values in their row, and this change "
            "would override that.",
            is_final=True,
        )
    return None


def _obstacle_in_the_reads(subject: Subject, best: str, workload: Workload) -> Obstacle | None:
    setting = subject.facts.method
    hurts_prefixes = best == "lz4" or (setting == UNCOMPRESSED and best == "pglz")
    if hurts_prefixes and workload.use(subject).is_by_prefix:
        return Obstacle(
            "The profile shows that this column is read by prefix, as with substr(). "
            f"{best} would fetch more of each value for that, which can be slower. "
            "`replay trial` measures it.",
            is_final=True,
        )
    if hurts_prefixes and workload.may_read_prefixes(subject):
        return Obstacle(
            "The profile shows reads by prefix, as with substr(), but not of which column. "
            f"{best} can make those slower. `replay trial` measures it.",
            is_final=False,
        )
    leaves_pglz = (setting, best) == ("pglz", "lz4")
    if leaves_pglz and subject.facts.storage == "x" and _fetching_eats_the_gain(subject):
        return Obstacle(
            "Many values would no longer fit their row, and fetching them from the TOAST table "
            "may cost more than lz4 saves. `replay trial` measures it.",
            is_final=False,
        )
    return None


def obstacle_to(subject: Subject, method: str, workload: Workload) -> Obstacle | None:
    in_the_table = _obstacle_in_the_table(subject, method)
    return in_the_table or _obstacle_in_the_reads(subject, method, workload)


def decide(subject: Subject, workload: Workload) -> Decision:
    best = choice.best_method(subject.prediction, subject.facts.method, subject.facts.methods)
    with_raw = _raw_values_shrink(subject.values, best)
    wished = Decision(subject, best, _old_part(subject, best, with_raw=with_raw), with_raw)
    if wished.alters or wished.has_old_values:
        return replace(wished, obstacle=obstacle_to(subject, best, workload))
    return wished
