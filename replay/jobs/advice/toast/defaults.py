"""Advice on default_toast_compression, which is all that governs planner statistics."""

from collections.abc import Sequence

from replay.jobs.advice import statements
from replay.jobs.advice.methods import CODECS, UNCOMPRESSED, other_codec
from replay.jobs.advice.toast import choice, wording
from replay.jobs.advice.toast.columns import pooled
from replay.jobs.advice.toast.decisions import Decision
from replay.jobs.advice.toast.subjects import Subject
from replay.jobs.advice.toast.values import Values
from replay.model.server_facts import ServerFacts
from replay.model.summary import Summary
from replay.results import words
from replay.results.advise import ColumnAdvice
from replay.results.advise_recommendation import Recommendation
from replay.results.attribution import PLANNER_STATISTICS
from replay.results.profile import ProfileResult

_NOTABLE_SHARE = 0.02
# At the default statistics target, one has at most 101 values of 1 KiB. Someone who raised the
# target wants the planner to use it, and unpacking this much takes as long as planning a query.
_NOTABLE_STATISTIC = 104 << 10


def for_unnamed_values(columns: Sequence[ColumnAdvice]) -> Recommendation | None:
    """WAL and files show neither the other columns that a default governs, nor their indexes."""
    if sum(column.raw_bytes for column in columns) < choice.SMALLEST_COLUMN:
        return None
    column = pooled(columns)
    best = choice.best_method(column, column.current, CODECS)
    reason = (
        "WAL and files do not show which columns these values belong to, or what else a new "
        "default would change. `replay advise --dsn` gives advice by column. "
    )
    reason += wording.reason_for(column, column.current, best, CODECS)
    return Recommendation("default_toast_compression", None, reason, decided=False)


def _profiled_share(profile: ProfileResult) -> float:
    return sum(caller.share for caller in profile.callers if caller.cause == PLANNER_STATISTICS)


def why_statistics_matter(values: Values, profile: ProfileResult | None) -> str | None:
    if profile:
        share = _profiled_share(profile)
        if share >= _NOTABLE_SHARE:
            return f"Unpacking statistics takes {words.percent(share)} of the profile."
    elif len(values) and values.rows["raw_size"].max() >= _NOTABLE_STATISTIC:
        largest = words.size(values.rows["raw_size"].max())
        return f"The planner unpacks a statistic each time it uses it, and one has {largest}."
    return None


def _open_question(reason: str) -> Recommendation:
    return Recommendation(PLANNER_STATISTICS, None, reason, decided=False)


def _unpinnable_indexes(subjects: Sequence[Subject]) -> list[str]:
    """Those that would follow a new default, whatever is set on their table's columns."""
    indexes = [member.computed_in_index for subject in subjects for member in subject.members]
    for subject in subjects:
        if subject.first_table and subject.first_table.is_materialized_view:
            indexes.append(subject.facts.stored_in_index)
    return list(filter(None, indexes))


def _pins(subjects: Sequence[Subject], decisions: Sequence[Decision]) -> list[str]:
    """Give their present method to the columns that a new default must not reach."""
    staying = {decision.subject for decision in decisions if not decision.change_to}
    return [
        statements.alter_table(
            member.schema, member.table, statements.alter_clauses(member, member.method)
        )
        for subject in subjects
        if subject in staying or subject.facts.stored_in_index
        if not (subject.first_table and subject.first_table.is_materialized_view)
        for member in subject.members
        if not member.has_own_method and member.method != UNCOMPRESSED
    ]


def _new_default(server: ServerFacts, best: str, reason: str, pins: list[str]) -> Recommendation:
    setting = f"SET default_toast_compression = '{best}';"
    alter = f"ALTER DATABASE {statements.quoted(server.database)} {setting}"
    return Recommendation(
        PLANNER_STATISTICS,
        best,
        f"{reason} Statistics follow the database's default, also when autovacuum gathers them.",
        [*pins, alter, setting, "ANALYZE;"],
        action=f"Make {best} the default of this database, and run ANALYZE.",
        benefit="Planning spends less time on unpacking statistics.",
        cost="ANALYZE reads a sample of every table once.",
        risk=(
            "The new default also reaches columns that hold no large value today, and their "
            "indexes. Columns that must stay as they are get their method pinned first."
        ),
    )


def for_statistics(
    why: str,
    columns: Sequence[ColumnAdvice],
    summary: Summary,
    subjects: Sequence[Subject],
    decisions: Sequence[Decision],
) -> Recommendation:
    """`why` says why they matter."""
    server = summary.server
    if not columns or not server:
        return _open_question(f"{why} For advice on them, run `replay advise --dsn` as superuser.")
    column, setting = pooled(columns), server.default_method
    best = choice.best_method(column, setting, server.methods)
    other = other_codec(setting)
    if (
        best == setting
        and column.current == other
        and choice.is_worth_rewriting(column, other, best)
    ):
        reason = (
            f"{why} They are still stored with {other}. {wording.comparison(column, other, best)}"
        )
        action = f"Run ANALYZE, which stores the statistics with {best}."
        return Recommendation(PLANNER_STATISTICS, best, reason, ["ANALYZE;"], action=action)
    reason = f"{why} {wording.reason_for(column, setting, best, server.methods)}"
    if best in (setting, UNCOMPRESSED):
        return Recommendation(PLANNER_STATISTICS, None, reason)
    if summary.columns_filtered:
        return _open_question(f"{reason} That takes a new default, so capture the whole database.")
    if indexes := _unpinnable_indexes(subjects):
        reason += (
            f" But a new default would also change {words.listed(indexes)}, where values could "
            "then outgrow an index row."
        )
        return Recommendation(PLANNER_STATISTICS, None, reason)
    return _new_default(server, best, reason, _pins(subjects, decisions))
