"""What each column would store and cost under each method."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
from msgspec.structs import replace

from replay.jobs.advice import sizes
from replay.jobs.advice.costs import Costs
from replay.jobs.advice.methods import METHODS, UNCOMPRESSED
from replay.jobs.advice.toast.values import Values
from replay.model.intervals import Estimate
from replay.model.server_facts import ColumnFacts
from replay.model.summary import Summary, Totals
from replay.model.units import DATUM_KINDS, LARGE_VALUE, Method, Origin
from replay.results.advise import ColumnAdvice, Outcome

NO_GAIN = 0.05


def _explaining_method(values: Values, predicted: Mapping[str, float], stored_bytes: float) -> str:
    """Of the methods that some value has, the one that comes closest to what is stored."""
    had = [UNCOMPRESSED, *(Method(number).name for number in set(values.rows["method"].tolist()))]
    return min(had, key=lambda method: abs(predicted[method] - stored_bytes))


def _effect_of_the_row(values: Values, method: str, small_bytes: float) -> tuple[float, float]:
    """How much less and more a column can take, since a small value is tried only in a wide row.

    At one end its `small_bytes` shrink like the rest; at the other, no small value is compressed.
    """
    weights, raw = values.rows["weight"], values.rows["raw_size"]
    saved = weights * np.maximum(raw - values.column_sizes(method), 0)
    less = small_bytes * saved.sum() / (weights @ raw)
    return float(less), float(saved[raw <= LARGE_VALUE].sum())


def _unseen_bytes(values: Values, facts: ColumnFacts, method: str) -> int:
    """What a rare value that the sample missed could add, such as a huge one that stores small."""
    # lz4 finds repeats that lie too far apart for pglz, so pglz may not shrink such a value at all.
    may_stay_raw = method == UNCOMPRESSED or (method == "pglz" and values.has_method("lz4"))
    return facts.unseen_raw_bytes if may_stay_raw else facts.unseen_stored_bytes


def _column(
    origin: Origin,
    values: Values,
    totals: Totals,
    facts: ColumnFacts | None,
    costs: Costs,
    has_neighbours: bool,
) -> ColumnAdvice:
    rows, small = values.rows, Estimate(facts.small_bytes if facts else 0, 0, np.inf)
    estimates = {
        method: sizes.scaled(
            values.column_sizes(method), rows["stored_size"], totals.stored_bytes, rows["weight"]
        ).plus(small)
        for method in METHODS
    }
    predicted = {method: estimate.mean for method, estimate in estimates.items()}
    stored_bytes = round(totals.stored_bytes + small.mean)
    current = _explaining_method(values, predicted, stored_bytes)
    tried = facts.method if facts else current
    gain = predicted[UNCOMPRESSED] - predicted[tried]
    gains_nothing = tried != UNCOMPRESSED and gain < NO_GAIN * totals.raw_bytes
    if gains_nothing and current == UNCOMPRESSED:  # The codec ran, and refused the values.
        current = tried
    has_small_values = rows["raw_size"].min() <= LARGE_VALUE
    has_wide_rows = has_small_values or (current == UNCOMPRESSED and has_neighbours)
    by_method, depends_on_row = {}, False
    for method, estimate in estimates.items():
        interval = estimate.interval()
        if interval and has_wide_rows and method not in (UNCOMPRESSED, current):
            less, more = _effect_of_the_row(values, method, small.mean)
            if max(less, more) > sizes.NEGLIGIBLE * estimate.mean:
                interval, depends_on_row = [interval[0] - less, interval[1] + more], True
        if interval and facts:
            interval[1] += _unseen_bytes(values, facts, method)
        by_method[method] = Outcome(
            stored_bytes=round(estimate.mean),
            stored_bytes_interval=[max(interval[0], 0), interval[1]] if interval else None,
            write_seconds=costs[method].compress * totals.raw_bytes,
            read_seconds=costs[method].decompress * totals.raw_bytes,
        )
    return ColumnAdvice(
        relation=origin.relation,
        column=origin.column,
        schema=facts.schema if facts else None,
        table=facts.table if facts else None,
        parents=facts.parents if facts else [],
        server_methods=facts.methods if facts else None,
        values=round(totals.units),
        sampled_values=len(values),
        raw_bytes=round(totals.raw_bytes),
        stored_bytes=stored_bytes,
        setting=facts.method if facts else None,
        current=current,
        mixed=sizes.is_mixed(stored_bytes, predicted[current]),
        gains_nothing=gains_nothing,
        depends_on_row=depends_on_row,
        by_method=by_method,
    )


def predict(
    values: Mapping[Origin, Values], costs: Mapping[Origin, Costs], summary: Summary
) -> dict[Origin, ColumnAdvice]:
    """The largest column first."""
    facts = {column.origin: column for column in summary.columns}
    widths = Counter(origin.relation for origin in facts)
    return {
        origin: _column(
            origin,
            values[origin],
            totals,
            facts.get(origin),
            costs[origin],
            has_neighbours=widths[origin.relation] > 1,
        )
        for origin, totals in summary.by_origin(DATUM_KINDS).items()
        if origin in values
    }


def _summed(outcomes: Sequence[Outcome]) -> Outcome:
    intervals = [each.stored_bytes_interval for each in outcomes if each.stored_bytes_interval]
    is_known = len(intervals) == len(outcomes)
    return Outcome(
        stored_bytes=sum(each.stored_bytes for each in outcomes),
        stored_bytes_interval=np.sum(intervals, axis=0).tolist() if is_known else None,
        write_seconds=sum(each.write_seconds for each in outcomes),
        read_seconds=sum(each.read_seconds for each in outcomes),
    )


def pooled(columns: Sequence[ColumnAdvice]) -> ColumnAdvice:
    """Several columns as one, under the names of the first."""
    if len(columns) == 1:
        return columns[0]
    raw_bytes = Counter[str]()
    for column in [c for c in columns if c.current != UNCOMPRESSED] or columns:
        raw_bytes[column.current] += column.raw_bytes
    ((current, _),) = raw_bytes.most_common(1)
    by_method = {method: _summed([c.by_method[method] for c in columns]) for method in METHODS}
    stored_bytes = sum(column.stored_bytes for column in columns)
    return replace(
        columns[0],
        values=sum(column.values for column in columns),
        sampled_values=sum(column.sampled_values for column in columns),
        raw_bytes=sum(column.raw_bytes for column in columns),
        stored_bytes=stored_bytes,
        current=current,
        mixed=sizes.is_mixed(stored_bytes, by_method[current].stored_bytes),
        gains_nothing=all(column.gains_nothing for column in columns),
        depends_on_row=any(column.depends_on_row for column in columns),
        by_method=by_method,
    )
