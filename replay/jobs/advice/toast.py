"""What each column would store and cost under none, pglz and lz4."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from replay.jobs.advice import sizes
from replay.jobs.advice.costs import Costs
from replay.kernels import rules
from replay.model.blobs import Array
from replay.model.intervals import Estimate
from replay.model.server_facts import ColumnFacts
from replay.model.summary import Summary, Totals
from replay.model.units import DATUM_KINDS, LARGE_VALUE, Kind, Method, Origin, Units, header_bytes
from replay.system.files import Json

METHODS = ("none", "pglz", "lz4")
NO_GAIN = 0.05


def _column_sizes(datums: Units, method: str, streams: Array) -> Array:
    """What pg_column_size would say of each value."""
    compressed = rules.kept_compressed(datums, streams)
    held = np.where(compressed, streams, datums.raw_sizes)
    kinds = np.where(held + 8 <= LARGE_VALUE, Kind.inline_datum, Kind.external_datum)
    unchanged = datums.rows["method"] == np.where(compressed, Method[method], Method.none)
    return np.where(unchanged, datums.stored_sizes, held + header_bytes(kinds, compressed))


def _explaining_method(own: Units, totals: Mapping[str, Estimate], stored_bytes: float) -> str:
    """Of the methods that some value has, the one that comes closest to what is stored."""
    had = ["none", *(Method(method).name for method in np.unique(own.rows["method"]))]
    return min(had, key=lambda method: abs(totals[method].mean - stored_bytes))


def _room_for_the_row(own: Units, values: Array, small_bytes: float) -> tuple[float, float]:
    """How much less and more a column can take, since a small value is tried only in a wide row.

    At one end its `small_bytes` shrink like the rest; at the other, no small value is compressed.
    """
    weights, raw = own.rows["weight"], own.raw_sizes
    saved = weights * np.maximum(raw - values, 0)
    return small_bytes * saved.sum() / (weights @ raw), float(saved[raw <= LARGE_VALUE].sum())


def _column(
    own: Units,
    predicted: Mapping[str, Array],
    totals: Totals,
    known: ColumnFacts | None,
    costs: Costs,
    has_neighbours: bool,
) -> Json:
    small = Estimate(known.small_bytes if known else 0, 0, np.inf)
    estimates = {
        method: sizes.scaled(
            values, own.stored_sizes, totals.stored_bytes, own.rows["weight"]
        ).plus(small)
        for method, values in predicted.items()
    }
    stored_bytes = round(totals.stored_bytes + small.mean)
    current = _explaining_method(own, estimates, stored_bytes)
    tried = known.method if known else current
    gain = estimates["none"].mean - estimates[tried].mean
    gains_nothing = tried != "none" and gain < NO_GAIN * totals.raw_bytes
    if gains_nothing and current == "none":  # The values were refused.
        current = tried
    has_wide_rows = (own.raw_sizes <= LARGE_VALUE).any() or (current == "none" and has_neighbours)
    by_method, depends_on_row = {}, False
    for method, estimate in estimates.items():
        interval = estimate.interval()
        if interval and has_wide_rows and method not in ("none", current):
            less, more = _room_for_the_row(own, predicted[method], small.mean)
            if max(less, more) > sizes.NEGLIGIBLE * estimate.mean:
                interval, depends_on_row = [interval[0] - less, interval[1] + more], True
        by_method[method] = {
            "stored_bytes": round(estimate.mean),
            "stored_bytes_interval": interval and [max(interval[0], 0), interval[1]],
            "write_seconds": costs[method].compress * totals.raw_bytes,
            "read_seconds": costs[method].decompress * totals.raw_bytes,
        }
    return {
        "schema": known and known.schema,
        "table": known and known.table,
        "parents": known.parents if known else [],
        "server_methods": known and known.methods,
        "values": round(totals.units),
        "sampled_values": len(own),
        "raw_bytes": round(totals.raw_bytes),
        "stored_bytes": stored_bytes,
        "setting": known and known.method,
        "current": current,
        "mixed": sizes.is_mixed(stored_bytes, estimates[current].mean),
        "gains_nothing": bool(gains_nothing),
        "depends_on_row": depends_on_row,
        "by_method": by_method,
    }


def predict(datums: Units, summary: Summary, costs: Mapping[Origin, Costs]) -> list[Json]:
    streams = sizes.stream_sizes(datums, list(METHODS))
    predicted = {method: _column_sizes(datums, method, streams[method]) for method in METHODS}
    facts = {column.origin: column for column in summary.columns}
    widths = Counter(origin.relation for origin in facts)
    order = np.argsort(datums.rows["origin"], kind="stable")
    edges = datums.rows["origin"][order].searchsorted(np.arange(len(datums.origins) + 1))
    members = {origin: order[edges[n] : edges[n + 1]] for n, origin in enumerate(datums.origins)}
    return [
        origin._asdict()
        | _column(
            datums.select(members[origin]),
            {method: values[members[origin]] for method, values in predicted.items()},
            totals,
            facts.get(origin),
            costs[origin],
            widths[origin.relation] > 1,
        )
        for origin, totals in summary.by_origin(DATUM_KINDS).items()
        if origin in costs
    ]
