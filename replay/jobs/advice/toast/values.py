"""The sizes of sampled values under each method, without their bytes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from replay.jobs.advice import sizes
from replay.jobs.advice.methods import CODECS, UNCOMPRESSED
from replay.kernels import rules
from replay.model.blobs import Array
from replay.model.units import LARGE_VALUE, Kind, Method, Origin, Units, header_bytes

VALUE = np.dtype(
    [
        ("weight", "f8"),
        ("raw_size", "i8"),
        ("stored_size", "i8"),
        ("method", "u1"),
        ("is_external", "?"),
        *((codec, "i8") for codec in CODECS),  # The stream, or 0 if the server would not keep it.
    ]
)


@dataclass(frozen=True)
class Values:
    rows: Array

    @classmethod
    def of(cls, units: Units, stream_sizes: dict[str, Array]) -> Self:
        rows = np.empty(len(units), VALUE)
        for name in ("weight", "raw_size", "method"):
            rows[name] = units.rows[name]
        rows["stored_size"] = units.stored_sizes
        rows["is_external"] = units.rows["kind"] == Kind.external_datum
        for codec, streams in stream_sizes.items():
            rows[codec] = np.where(rules.kept_compressed(units, streams), streams, 0)
        return cls(rows)

    @classmethod
    def join(cls, parts: Sequence["Values"]) -> Self:
        return cls(np.concatenate([np.empty(0, VALUE), *(part.rows for part in parts)]))

    def __len__(self) -> int:
        return len(self.rows)

    def has_method(self, method: str) -> bool:
        return bool((self.rows["method"] == Method[method]).any())

    def scaled_to(self, stored_bytes: float) -> "Values":
        """With weights that add up to a known total."""
        rows = self.rows.copy()
        rows["weight"] *= stored_bytes / (rows["weight"] @ rows["stored_size"])
        return Values(rows)

    def stream_sizes(self, method: str) -> Array:
        return np.zeros(len(self), np.int64) if method == UNCOMPRESSED else self.rows[method]

    def stay_as_stored(self, method: str) -> Array:
        """Which values already have the form that `method` would give them."""
        outcome = np.where(self.stream_sizes(method) > 0, Method[method], Method.none)
        return np.asarray(self.rows["method"] == outcome)

    def column_sizes(self, method: str) -> Array:
        """What pg_column_size would say of each value."""
        streams = self.stream_sizes(method)
        held = np.where(streams > 0, streams, self.rows["raw_size"])
        kinds = np.where(held + 8 <= LARGE_VALUE, Kind.inline_datum, Kind.external_datum)
        rewritten = held + header_bytes(kinds, streams > 0)
        return np.where(self.stay_as_stored(method), self.rows["stored_size"], rewritten)


def by_column(units: Units) -> dict[Origin, Values]:
    rows = Values.of(units, sizes.stream_sizes(units, list(CODECS))).rows
    order = np.argsort(units.rows["origin"], kind="stable")
    numbers, firsts = np.unique(units.rows["origin"][order], return_index=True)
    parts = np.split(rows[order], firsts[1:])
    return {units.origins[n]: Values(part) for n, part in zip(numbers, parts, strict=True)}
