"""Sizes under other codecs, scaled up from a sample."""

import numpy as np

from replay.kernels import codecs
from replay.model.blobs import Array, spans
from replay.model.intervals import Estimate
from replay.model.units import Units
from replay.system.parallel import ordered_map

_AT_ONCE = 8 << 20
NEGLIGIBLE = 0.02


def stream_sizes(units: Units, names: list[str]) -> dict[str, Array]:
    """For each codec, the size of each unit's stream; 0 where it refuses."""

    def sizes_of(span: slice) -> list[Array]:
        part = units.select(span)
        raw = codecs.decompress(part)
        return [codecs.streams_as(name, part, raw).sizes for name in names]

    batches = list(ordered_map(sizes_of, spans(units.raw_sizes, _AT_ONCE), None))
    return {name: np.concatenate(parts) for name, *parts in zip(names, *batches, strict=True)}


def is_mixed(stored_bytes: float, under_one_method: float) -> bool:
    """Whether no single method explains what is stored."""
    return bool(abs(under_one_method - stored_bytes) > NEGLIGIBLE * stored_bytes)


def scaled(values: Array, known: Array, known_total: float, weights: Array) -> Estimate:
    """The total of `values`, by their ratio to an amount whose total is known."""
    sampled_total = float(weights @ known)
    ratio = float(weights @ values) / sampled_total
    variance = float(weights * (weights - 1) @ (values - ratio * known) ** 2)
    freedom = len(values) - 1 if (weights > 1).any() else np.inf
    return Estimate(ratio * known_total, variance * (known_total / sampled_total) ** 2, freedom)
