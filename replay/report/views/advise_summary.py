"""The first screen of the advice: what to do, and its benefit, cost and risk."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from replay.results import words
from replay.results.advise import AdviseResult, CodecTime, TableAdvice, Total, method_name
from replay.results.advise_recommendation import Recommendation
from replay.results.document import Fact

_SHOWN_ACTIONS = 2
_NOTABLE_BLOAT = 1.1


def _setting(change: Recommendation) -> str:
    return f"{change.subject} to {method_name(change.change_to or '')}"


def _not_rewritten(advice: AdviseResult) -> list[str]:
    return [f"{table.table}.{name}" for table in advice.tables for name in table.not_rewritten]


def answer(advice: AdviseResult) -> str:
    changes = [each for each in advice.recommendations if each.change_to]
    columns = [each for each in changes if each.table]
    steps = [_setting(each) for each in changes]
    if len(columns) > 2:
        steps = [_setting(each) for each in changes if not each.table]
        counts = Counter(method_name(each.change_to or "") for each in columns).most_common()
        steps += [f"{words.counted(count, 'column')} to {method}" for method, count in counts]
    if steps:
        return f"Recommended: change {words.listed(steps)}."
    if kept := _not_rewritten(advice):
        return (
            f"No setting needs to change, but the old values of {words.listed(kept, 2)} cannot be "
            "rewritten safely."
        )
    unsettled = [each.subject for each in advice.recommendations if not each.decided]
    if not unsettled:
        return "No change is worth making."
    said = f"This input cannot settle {words.listed(unsettled)}."
    if len(unsettled) < len(advice.recommendations):
        said += " No other change is worth making."
    return said


def _once_each(texts: Iterable[str]) -> str:
    """Many columns have the same risk."""
    sentences = (sentence for text in texts for sentence in re.split(r"(?<=\.) ", text))
    return " ".join(dict.fromkeys(filter(None, sentences)))


def _codec_times(now: CodecTime, after: CodecTime) -> str:
    def against(new: float, old: float) -> str:
        return f"{words.seconds(new)} in place of {words.seconds(old) if old else 'none'}"

    return (
        f"Reading every large value of these columns once takes "
        f"{against(after.read_seconds, now.read_seconds)}, and writing it "
        f"{against(after.write_seconds, now.write_seconds)}. That is the codec's time alone, not "
        "a query's."
    )


def _size_change(tables: Sequence[TableAdvice]) -> tuple[bool, str]:
    """Whether the rewritten tables end up smaller than a plain reload, and a sentence on it."""
    now = sum(table.now.total_bytes for table in tables)
    after = sum(table.after.total_bytes for table in tables)
    reloaded = sum(table.reloaded.total_bytes for table in tables)
    subject = "table goes" if len(tables) == 1 else "tables go"
    said = (
        f"The rewritten {subject} from {words.size(now)} to {words.size(after)} on disk, once "
        "VACUUM FULL or pg_repack has followed."
    )
    if now > _NOTABLE_BLOAT * reloaded or reloaded < after < now:
        said += f" Without any change, removing today's bloat would give {words.size(reloaded)}."
    return after <= min(now, reloaded), said


def _migration_cost(advice: AdviseResult, total: Total) -> Iterator[str]:
    if total.migration_growth_bytes:
        yield (
            f"Rewriting the old values writes about {words.size(total.migration_wal_bytes)} of "
            f"WAL, needs about {words.size(total.migration_growth_bytes)} of free disk beside it, "
            f"and leaves about {words.size(total.migration_bloat_bytes)} of bloat for VACUUM."
        )
    if kept := _not_rewritten(advice):
        yield f"The old values of {words.listed(kept, 2)} cannot be rewritten safely; see below."


def _actions(columns: Sequence[Recommendation]) -> Iterator[str]:
    for method in dict.fromkeys(each.change_to for each in columns):
        alike = [each for each in columns if each.change_to == method]
        if len(alike) <= _SHOWN_ACTIONS:
            yield from (each.action for each in alike)
        else:
            tables = words.listed(list(dict.fromkeys(each.table or "" for each in alike)), 3)
            yield f"Change {len(alike):,} columns to {method_name(method or '')}, in {tables}."


def _for_tables(
    advice: AdviseResult, total: Total, columns: Sequence[Recommendation]
) -> Recommendation:
    """The changes to all columns, summed up as one."""
    benefits, costs = list[str](), list(_migration_cost(advice, total))
    now, after = total.codec_now, total.codec_after
    if after.write_seconds:
        is_cheaper = after.write_seconds < now.write_seconds
        (benefits if is_cheaper else costs).append(_codec_times(now, after))
    if any(each.change_to == "none" for each in columns):
        benefits.append("With STORAGE EXTERNAL, writes no longer try to compress in vain.")
    if rewritten := [table for table in advice.tables if table.after != table.now]:
        shrinks, said = _size_change(rewritten)
        (benefits if shrinks else costs).append(said)
    risks = [each.risk for each in columns]
    if any(each.sql for each in columns):
        risks.append("Each ALTER TABLE locks its table for a moment.")
    return Recommendation(
        "the tables",
        None,
        "",
        action=" ".join(_actions(columns)),
        benefit=" ".join(benefits),
        cost=" ".join(costs) or "Stored values stay as they are, so nothing is rewritten.",
        risk=_once_each(risks),
    )


def _projected_benefit(advice: AdviseResult, changes: Sequence[Recommendation]) -> Iterator[str]:
    methods = {each.change_to for each in changes}
    for row in advice.projection.rows if advice.projection else []:
        if row.codec in methods:
            yield (
                f"With {method_name(row.codec)} wherever it can be used, the profiled work is "
                f"projected to run {words.times(row.speedup)} as fast."
            )


def facts(advice: AdviseResult) -> list[Fact]:
    changes = [each for each in advice.recommendations if each.change_to]
    steps = [each for each in changes if not each.table]
    columns = [each for each in changes if each.table]
    if columns and advice.total:
        steps.insert(0, _for_tables(advice, advice.total, columns))
    texts = [
        ("Database", advice.database),
        ("Date", advice.date and advice.date[:10]),
        ("What to do", " ".join(filter(None, (step.action for step in steps)))),
        ("Projection", " ".join(_projected_benefit(advice, changes))),
    ]
    for step in steps:
        of_what = f" for {step.subject}" if len(steps) > 1 else ""
        texts += [
            (f"Benefit{of_what}", step.benefit),
            (f"Cost{of_what}", step.cost),
            (f"Risk{of_what}", step.risk),
        ]
    if changes:
        unsettled = [each.subject for each in advice.recommendations if not each.decided]
        texts.append(("Left open", words.listed(unsettled)))
    return [Fact(label, text) for label, text in texts if text]
