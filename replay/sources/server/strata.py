"""Totals of the large values by table, column, method and size, and a sample of each stratum."""

from collections.abc import Sequence

import numpy as np

from replay.model.blobs import Array
from replay.model.sampling import SIZE_EDGES, fair_level
from replay.model.units import Method

VALUE = np.dtype(
    [
        ("stratum", "u8"),
        ("key", "u8"),  # Drawn by chance; the lowest of a stratum are its sample.
        ("table", "u4"),  # Its oid.
        ("block", "u4"),
        ("xmin", "u4"),
        ("stored_size", "u4"),
        ("raw_size", "u4"),  # 0 where only decompressing would tell.
        ("line", "u2"),
        ("column", "u2"),  # Its attnum.
        ("method", "u1"),
        ("has_twin", "?"),  # Another column of its row has the same stored size.
    ]
)
STRATUM = np.dtype([("code", "u8"), ("count", "f8"), ("stored_bytes", "f8"), ("raw_bytes", "f8")])

# The most raw bytes that one stored byte can stand for, by method.
_LARGEST_RATIO = np.array([1, 88, 255], np.int64)
_MOST_VALUES_WAITING = 1 << 19


def stratum_codes(values: Array) -> Array:
    """Where the raw size is unknown, classes of stored size are narrow, so that few values hide."""
    by_raw_size = np.searchsorted(SIZE_EDGES, values["raw_size"], side="right")
    by_stored_size = np.frexp(values["stored_size"])[1]
    size_class = np.where(values["raw_size"] > 0, by_raw_size, by_stored_size).astype(np.uint64)
    column = values["table"].astype(np.uint64) << 16 | values["column"]
    return np.asarray((column << 8 | values["method"]) << 8 | size_class)


def column_of(code: int) -> tuple[int, int]:
    """The oid of a stratum's table and the number of its column."""
    return code >> 32, code >> 16 & 0xFFFF


def largest_raw_sizes(values: Array) -> Array:
    most = values["stored_size"] * _LARGEST_RATIO[values["method"]]
    return np.where(values["raw_size"] > 0, values["raw_size"], most)


def unseen_raw_bytes(strata: Array, sampled: Array, raw_bytes: Array) -> Array:
    """What the unread values of each stratum could add to its estimated `raw_bytes`.

    With no odd value among n, the share of odd values is below 1 - 0.05 ** (1 / n) at 95%
    confidence. At worst, each of those is as compressible as its method allows.
    """
    methods = strata["code"] >> 8 & 0xFF
    is_unknown = (strata["raw_bytes"] == 0) & (methods != Method.none) & (sampled > 0)
    odd_share = (1 - 0.05 ** (1 / np.maximum(sampled, 1))) * (1 - sampled / strata["count"])
    room = np.maximum(strata["stored_bytes"] * _LARGEST_RATIO[methods] - raw_bytes, 0)
    return np.where(is_unknown, odd_share * room, 0)


def _summed(strata: Sequence[Array]) -> Array:
    rows = np.concatenate([np.empty(0, STRATUM), *strata])
    codes, places = np.unique(rows["code"], return_inverse=True)
    sums = np.empty(len(codes), STRATUM)
    sums["code"] = codes
    for name in ("count", "stored_bytes", "raw_bytes"):
        sums[name] = np.bincount(places, rows[name], len(codes))
    return sums


class Tally:
    """Holds only those values that can still be in a sample of `budget` stored bytes."""

    def __init__(self, budget: int) -> None:
        self._budget = budget
        self._strata: list[Array] = []
        self._values: list[Array] = [np.empty(0, VALUE)]
        self._waiting = 0

    def add(self, values: Array, weights: Array) -> None:
        """Each value stands for `weights` values of its table."""
        rows = np.empty(len(values), STRATUM)
        rows["code"], rows["count"] = values["stratum"], weights
        rows["stored_bytes"] = weights * values["stored_size"]
        rows["raw_bytes"] = weights * values["raw_size"]
        self._extend([_summed([rows])], [values])

    def merge(self, other: "Tally") -> None:
        self._extend(other._strata, other._values)

    def _extend(self, strata: list[Array], values: list[Array]) -> None:
        self._strata += strata
        self._values += values
        self._waiting += sum(map(len, values))
        if self._waiting > _MOST_VALUES_WAITING:
            ranked, spent, level = self._ranked()
            # The first value past the level stays, so that no later one can take its place.
            self._values, self._waiting = [ranked[spent - ranked["stored_size"] <= level]], 0

    def strata(self) -> Array:
        """In the order of their codes."""
        self._strata = [_summed(self._strata)]
        return self._strata[0]

    def _ranked(self) -> tuple[Array, Array, float]:
        """The values by key, the bytes up to each within its stratum, and a stratum's allowance."""
        values = np.concatenate(self._values)
        values = values[np.lexsort((values["key"], values["stratum"]))]
        spent = np.cumsum(values["stored_size"], dtype=np.int64)
        firsts = values["stratum"].searchsorted(values["stratum"])
        spent -= (spent - values["stored_size"])[firsts]
        return values, spent, fair_level(self.strata()["stored_bytes"].tolist(), self._budget)

    def sample(self) -> Array:
        """At least one value of each stratum, in the order in which they lie in their tables."""
        values, spent, level = self._ranked()
        chosen = values[(spent <= level) | (spent == values["stored_size"])]
        return np.asarray(chosen[np.lexsort((chosen["line"], chosen["block"], chosen["table"]))])
