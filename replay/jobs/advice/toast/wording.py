"""A decision on a column as a recommendation, with its reason and its SQL."""

from collections import defaultdict
from collections.abc import Sequence

from replay.jobs.advice import statements
from replay.jobs.advice.methods import UNCOMPRESSED
from replay.jobs.advice.recommendation import change, cpu_change
from replay.jobs.advice.toast import choice
from replay.jobs.advice.toast.columns import NO_GAIN
from replay.jobs.advice.toast.decisions import Decision
from replay.jobs.advice.toast.reads import Workload
from replay.model.server_facts import ColumnFacts
from replay.results.advise import ColumnAdvice, method_name
from replay.results.advise_recommendation import Recommendation

_PREFIX_RISK = (
    "Reading only the start of a text or bytea value, as substr() does, can get slower, because "
    "more of the value is fetched; `replay trial` measures that on your queries."
)
_LZ4_RISK = "Every standby, and every server that restores a base backup, needs lz4."


def comparison(column: ColumnAdvice, old: str, new: str) -> str:
    before, after = column.by_method[old], column.by_method[new]
    stores = change(after.stored_bytes, before.stored_bytes)
    if column.depends_on_row and after.stored_bytes_interval:
        low, high = (change(end, before.stored_bytes) for end in after.stored_bytes_interval)
        stores = f"between {low} and {high}"
    return (
        f"Against {method_name(old)}, {new} stores {stores}. The codec alone takes "
        f"{cpu_change(after.write_seconds, before.write_seconds)} to write and "
        f"{cpu_change(after.read_seconds, before.read_seconds)} to read."
    )


def reason_for(column: ColumnAdvice, setting: str, best: str, available: Sequence[str]) -> str:
    """Why `best` is the best method."""
    gaining = choice.gaining_codecs(column, available)
    if not gaining:
        return f"Compression saves under {NO_GAIN:.0%} here, and costs CPU on every write."
    if best == UNCOMPRESSED:
        too_little = f"{gaining[0]} would save under {1 - choice.WORTH_COMPRESSING:.0%}."
        if setting == UNCOMPRESSED:
            return f"Compressing with {too_little}"
        return f"Compressing with {setting} saves under {NO_GAIN:.0%}, and {too_little}"
    if best != setting:
        return comparison(column, setting, best)
    rivals = [codec for codec in gaining if codec != setting]
    if not rivals:
        return f"Of the methods that the server has, only {setting} compresses these values."
    return comparison(column, setting, rivals[0])


def _reason(decision: Decision) -> str:
    column, facts = decision.subject.prediction, decision.subject.facts
    if decision.best == facts.method and decision.old_part:
        old = decision.old_method
        return (
            f"New values already get {facts.method}, but {decision.old_part:.0%} of the bytes are "
            f"still {'uncompressed' if old == UNCOMPRESSED else 'stored with ' + old}. "
            + comparison(column, old, decision.best)
        )
    reason = reason_for(column, facts.method, decision.best, facts.methods)
    if not decision.change_to and column.current not in (facts.method, UNCOMPRESSED):
        reason += f" The stored values have {column.current}, and rewriting them is not advised."
    return reason


def _action(decision: Decision) -> str:
    label, best = decision.subject.label, decision.best
    if best == UNCOMPRESSED:
        return f"Set STORAGE EXTERNAL on {label}."
    if not decision.alters:
        return f"Rewrite the old values of {label} to {best}."
    if not decision.rewrites:
        return f"Set {label} to {best}, for new values."
    return f"Move {label} to {best}."


def _risks(decision: Decision, workload: Workload) -> list[str]:
    facts, best, risks = decision.subject.facts, decision.best, []
    starts_compressing = facts.method == UNCOMPRESSED
    is_read_whole = workload.use(decision.subject).whole_values > 0
    if facts.sliced and not is_read_whole and (best == "lz4" or starts_compressing):
        risks.append(_PREFIX_RISK)
    if best == "lz4":
        risks.append(_LZ4_RISK)
    if starts_compressing:
        risks.append("A column loses its STORAGE EXTERNAL, which may have been set on purpose.")
    return risks


def _remarks(decision: Decision, workload: Workload) -> list[str]:
    subject, remarks = decision.subject, []
    if subject.facts.method == UNCOMPRESSED:
        remarks.append("This replaces its STORAGE EXTERNAL, which may have been set on purpose.")
    if subject.facts.storage == "m":
        remarks.append("It keeps its STORAGE MAIN.")
    if workload.names_tables and not workload.use(subject).whole_values:
        remarks.append("The profile saw no read of it.")
    return remarks


def _on_a_new_default(decision: Decision) -> list[str]:
    """For a column that is to stay as it is."""
    subject, facts = decision.subject, decision.subject.facts
    is_table = subject.first_table and not subject.first_table.is_materialized_view
    if not is_table or facts.method != "pglz" or all(m.has_own_method for m in subject.members):
        return []
    said = [
        "It follows default_toast_compression, which is lz4 from PostgreSQL 19 on; "
        "SET COMPRESSION pglz keeps it as it is."
    ]
    if facts.stored_in_index and not decision.obstacle:
        said.append(f"Under lz4, values could outgrow the index {facts.stored_in_index}.")
    return said


def _sql(decision: Decision, parents: Sequence[tuple[str, str]]) -> list[str]:
    if not decision.alters:
        return []
    clauses = statements.alter_clauses(decision.subject.facts, decision.best)
    tables = [*parents, *((member.schema, member.table) for member in decision.subject.members)]
    return [statements.alter_table(schema, table, clauses) for schema, table in tables]


def _parents_to_alter(
    decisions: Sequence[Decision], columns: Sequence[ColumnFacts]
) -> dict[Decision, list[tuple[str, str]]]:
    """New partitions take their parent's settings, so it changes if all its partitions agree."""
    altering = {m.origin: each for each in decisions if each.alters for m in each.subject.members}
    methods, first = defaultdict(set), dict[tuple[str, str, str], Decision]()
    for column in columns:
        decision = altering.get(column.origin)
        for schema, table in column.parents:
            methods[schema, table, column.column].add(decision.best if decision else column.method)
            if decision:
                first.setdefault((schema, table, column.column), decision)
    parents = defaultdict(list)
    for (schema, table, name), decision in first.items():
        if len(methods[schema, table, name]) == 1:
            parents[decision].append((schema, table))
    return parents


def _recommendation(decision: Decision, workload: Workload, sql: list[str]) -> Recommendation:
    label, table, reason = decision.subject.label, str(decision.subject.table), _reason(decision)
    if not decision.change_to:
        reason = " ".join([reason, *_on_a_new_default(decision)])
    if decision.obstacle:
        reason = f"{decision.obstacle.reason} {reason}"
        return Recommendation(label, None, reason, decided=decision.obstacle.is_final, table=table)
    if not decision.change_to:
        is_settled = not decision.has_old_values
        return Recommendation(label, None, reason, decided=is_settled, table=table)
    return Recommendation(
        label,
        decision.change_to,
        " ".join([reason, *_remarks(decision, workload)]),
        sql,
        action=_action(decision),
        risk=" ".join(_risks(decision, workload)),
        table=table,
    )


def recommendations(
    decisions: Sequence[Decision], columns: Sequence[ColumnFacts], workload: Workload
) -> list[Recommendation]:
    parents = _parents_to_alter(decisions, columns)
    return [_recommendation(d, workload, _sql(d, parents.get(d, []))) for d in decisions]
