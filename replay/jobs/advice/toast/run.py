"""The TOAST side of `advise`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from replay.jobs.advice.costs import Costs, Timer
from replay.jobs.advice.methods import CODECS
from replay.jobs.advice.migration.change import Change
from replay.jobs.advice.migration.plan import Migration, plan_migration
from replay.jobs.advice.sample import Sample
from replay.jobs.advice.toast import choice, columns, defaults, tables, wording
from replay.jobs.advice.toast.decisions import Decision, decide, old_values
from replay.jobs.advice.toast.reads import Workload
from replay.jobs.advice.toast.subjects import (
    Subject,
    family_of,
    find_subjects,
    is_catalog,
    is_statistics,
)
from replay.jobs.advice.toast.values import Values
from replay.model.summary import Summary
from replay.model.units import DATUM_KINDS, Origin, Units
from replay.results import words
from replay.results.advise import ColumnAdvice, TableAdvice, Total
from replay.results.advise_recommendation import Recommendation
from replay.results.profile import ProfileResult

_FILTERED = Recommendation(
    "column compression",
    None,
    "A filter left out some values, and a column's setting applies to all of them.",
    decided=False,
)


@dataclass(frozen=True)
class ToastAdvice:
    columns: list[ColumnAdvice]  # Without the system catalogs.
    statistics: list[ColumnAdvice]
    subjects: list[Subject]
    workload: Workload
    tables: list[TableAdvice]
    total: Total | None
    recommendations: list[Recommendation]
    migration: Migration


def _costs(timed: Units, summary: Summary, timer: Timer) -> dict[Origin, Costs]:
    """The partitions of a table are timed together."""
    if not len(timed):
        return {}
    known = {table.relation: table for table in summary.tables}
    families = {c.origin: (family_of(c, known.get(c.relation)), c.column) for c in summary.columns}
    used, positions = np.unique(timed.rows["origin"], return_inverse=True)
    origins, numbers = [timed.origins[index] for index in used], dict[object, int]()
    groups = [numbers.setdefault(families.get(origin, origin), len(numbers)) for origin in origins]
    by_group = timer(timed, np.array(groups)[positions], CODECS)
    return {origin: by_group[group] for origin, group in zip(origins, groups, strict=True)}


def _changes(decision: Decision, values: Mapping[Origin, Values]) -> Iterator[Change]:
    if not decision.alters and not decision.has_old_values:
        return
    for member in decision.subject.members:
        own = values.get(member.origin)
        if own is None or not decision.has_old_values:
            yield Change(member, decision.best, decision.alters, decision.has_old_values)
            continue
        counts = own.rows["weight"] * old_values(own, decision.best, with_raw=decision.with_raw)
        yield Change(
            member,
            decision.best,
            decision.alters,
            rewrite=True,
            old_bytes=float(counts @ own.rows["stored_size"]),
            new_bytes=float(counts @ own.column_sizes(decision.best)),
            with_raw=decision.with_raw,
        )


def _on_unread(summary: Summary) -> list[Recommendation]:
    if not summary.server or not summary.server.unread:
        return []
    reason = "The values there could not be read, and the notes say why."
    return [Recommendation(words.listed(summary.server.unread, 3), None, reason, decided=False)]


def _in_order_of(plan: Sequence[TableAdvice], decisions: Sequence[Decision]) -> list[Decision]:
    ranks = {table.table: rank for rank, table in enumerate(plan)}
    return sorted(decisions, key=lambda decision: ranks.get(str(decision.subject.table), 0))


def advise(
    sample: Sample, summary: Summary, timer: Timer, profile: ProfileResult | None
) -> ToastAdvice:
    predictions = columns.predict(sample.values, _costs(sample.timed, summary, timer), summary)
    totals = summary.by_origin(DATUM_KINDS)
    values = {o: sample.values[o].scaled_to(totals[o].stored_bytes) for o in predictions}
    subjects = find_subjects(summary, predictions, values)
    workload = Workload(profile, subjects, summary.server.database if summary.server else None)
    statistics = {o: column for o, column in predictions.items() if is_statistics(column)}
    shown = [column for column in predictions.values() if not is_catalog(column)]
    decisions, on_defaults = [], []
    if summary.datums_filtered:
        on_defaults.append(_FILTERED)
    else:
        large = [each for each in subjects if each.prediction.raw_bytes >= choice.SMALLEST_COLUMN]
        decisions = [decide(subject, workload) for subject in large]
        why = defaults.why_statistics_matter(Values.join([values[o] for o in statistics]), profile)
        if why:
            shown += statistics.values()
            on_defaults.append(
                defaults.for_statistics(why, [*statistics.values()], summary, subjects, decisions)
            )
        if unnamed := defaults.for_unnamed_values([c for c in shown if c.schema is None]):
            on_defaults.append(unnamed)
    changes = [change for each in decisions for change in _changes(each, values)]
    migration = plan_migration(changes, summary, [sql for each in on_defaults for sql in each.sql])
    plan = tables.plan_tables(summary, values, subjects, decisions, migration, workload)
    on_columns = wording.recommendations(_in_order_of(plan, decisions), summary.columns, workload)
    return ToastAdvice(
        columns=shown,
        statistics=list(statistics.values()),
        subjects=subjects,
        workload=workload,
        tables=plan,
        total=tables.total(plan, decisions) if plan else None,
        recommendations=[*on_columns, *on_defaults, *_on_unread(summary)],
        migration=migration,
    )
