"""What each column would store and cost under none, pglz and lz4."""

from collections.abc import Mapping

import numpy as np

from replay.advice import sizes
from replay.advice.costs import Costs
from replay.blobs import Array
from replay.files import Json
from replay.intervals import Estimate
from replay.kernels import rules
from replay.summary import Summary
from replay.units import DATUM_KINDS, LARGE_VALUE, Kind, Method, Origin, Units, header_bytes

METHODS = ("none", "pglz", "lz4")
NO_GAIN = 0.05


def _column_sizes(datums: Units, method: str, streams: Array) -> Array:
    """What pg_column_size would say of each value."""
    compressed = rules.kept_compressed(datums, streams)
    held = np.where(compressed, streams, datums.raw_sizes)
    kinds = np.where(held + 8 <= LARGE_VALUE, Kind.inline_datum, Kind.external_datum)
    unchanged = datums.rows["method"] == np.where(compressed, Method[method], Method.none)
    return np.where(unchanged, datums.stored_sizes, held + header_bytes(kinds, compressed))


def _usual_method(datums: Units) -> str:
    raw_bytes = np.bincount(datums.rows["method"], datums.raw_sizes, len(Method))
    return Method(1 + int(raw_bytes[1:].argmax())).name if raw_bytes[1:].any() else "none"


def predict(datums: Units, summary: Summary, costs: Mapping[Origin | None, Costs]) -> list[Json]:
    streams = sizes.stream_sizes(datums, list(METHODS))
    predicted = {method: _column_sizes(datums, method, streams[method]) for method in METHODS}
    facts = {Origin(column.relation, column.column): column for column in summary.columns}
    order = np.argsort(datums.rows["origin"], kind="stable")
    edges = datums.rows["origin"][order].searchsorted(np.arange(len(datums.origins) + 1))
    members = {origin: order[edges[n] : edges[n + 1]] for n, origin in enumerate(datums.origins)}
    columns = []
    for origin, totals in summary.by_origin(DATUM_KINDS).items():
        if origin not in costs:
            continue
        own, known = datums.select(members[origin]), facts.get(origin)
        small = Estimate(known.small_bytes if known else 0, 0, np.inf)
        by_method: dict[str, Json] = {}
        for method in METHODS:
            values = predicted[method][members[origin]]
            total = sizes.scaled(values, own.stored_sizes, totals.stored_bytes, own.rows["weight"])
            cost = costs[origin][method]
            by_method[method] = {
                "stored_bytes": round(total.plus(small).mean),
                "stored_bytes_interval": total.plus(small).interval(),
                "write_seconds": cost.compress * totals.raw_bytes,
                "read_seconds": cost.decompress * totals.raw_bytes,
            }
        current = known.method if known else _usual_method(own)
        gain = by_method["none"]["stored_bytes"] - by_method[current]["stored_bytes"]
        columns.append(
            origin._asdict()
            | {
                "schema": known and known.schema,
                "table": known and known.table,
                "server_methods": known and known.methods,
                "values": round(totals.units),
                "sampled_values": len(own),
                "raw_bytes": round(totals.raw_bytes),
                "current": current,
                "gains_nothing": current != "none" and gain < NO_GAIN * totals.raw_bytes,
                "by_method": by_method,
            }
        )
    return columns
