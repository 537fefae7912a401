"""A seeded sample of a stream of units, in bounded memory.

Each unit draws a random key, and those below a falling threshold are kept. So the sample does not
depend on how the stream was batched, and each kept unit's weight is the number it stands for.
"""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from replay.blobs import Array
from replay.units import DATUM_KINDS, Kind, Origin, Units

_COST_OF_A_ROW = 128  # So that tiny units cannot outgrow the budget by their rows.
_FEWEST = 24


def scramble(values: Array) -> Array:
    """SplitMix64's output function."""
    values = values.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    values = (values ^ values >> 30) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ values >> 27) * np.uint64(0x94D049BB133111EB)
    return np.asarray(values ^ values >> 31)


@dataclass
class _Stratum:
    threshold: float = np.inf
    cost: int = 0
    batches: list[Units] = field(default_factory=list)
    keys: list[Array] = field(default_factory=list)

    def add(self, units: Units, keys: Array, budget: int) -> None:
        kept = keys < self.threshold
        self.batches.append(Units.join([units.select(kept)]))
        self.keys.append(keys[kept])
        self.cost += int((self.batches[-1].raw_sizes + _COST_OF_A_ROW).sum())
        if self.cost > 2 * budget:
            self.trim(budget)

    def trim(self, budget: int) -> None:
        keys = np.concatenate(self.keys)
        order = np.argsort(keys)
        costs = np.concatenate([batch.raw_sizes for batch in self.batches]) + _COST_OF_A_ROW
        spent = np.cumsum(costs[order])
        # A few huge units get more room, since a handful represents nothing.
        within, stretched = map(int, spent.searchsorted([budget, 4 * budget]))
        fitting = max(within, min(_FEWEST, stretched), 1)
        beyond = keys[order[fitting:]]
        beyond = beyond[beyond > keys[order[fitting - 1]]] if len(beyond) else beyond
        self.threshold = beyond[0] if len(beyond) else self.threshold
        pairs = zip(self.batches, self.keys, strict=True)
        self.batches = [Units.join([batch.select(k < self.threshold) for batch, k in pairs])]
        self.keys = [keys[keys < self.threshold]]
        self.cost = min(budget, int(costs[keys < self.threshold].sum()))


class Sampler:
    """Keeps about `budget` raw bytes.

    By default all kept units end with one weight, so that a plain pass over them represents the
    input. With `by_column`, page images get half the budget and each column a share of the rest.
    """

    def __init__(self, budget: int, seed: int = 0, *, by_column: bool = False) -> None:
        self._budget = budget
        self._salt = scramble(np.array([seed % 2**64], np.uint64))
        self._by_column = by_column
        self._others = 0
        self._heaviest = 1.0
        self._strata: defaultdict[Origin | None, _Stratum] = defaultdict(_Stratum)

    def _share(self, stratum: Origin | None) -> int:
        if not self._by_column:
            return self._budget
        columns = len(self._strata.keys() - {None})
        return self._budget // 2 // (1 if stratum is None else columns)

    def add(self, units: Units) -> None:
        rows = units.rows
        if not len(rows):
            return
        # The images of one record share a key, so that they stay together.
        other = rows["kind"] != Kind.page_image
        identities = np.where(
            other, (self._others + np.cumsum(other, dtype=np.uint64)) * 2 + 1, rows["lsn"]
        )
        self._others += int(other.sum())
        keys = (scramble(identities ^ self._salt) >> 11) / 2**53 / rows["weight"]
        self._heaviest = max(self._heaviest, rows["weight"].max())
        columns = np.where(
            np.isin(rows["kind"], DATUM_KINDS) & self._by_column,
            rows["origin"].astype(np.int64),
            -1,
        )
        for column in np.unique(columns).tolist():
            name = units.origins[column] if column >= 0 else None
            which = columns == column
            self._strata[name].add(units.select(which), keys[which], self._share(name))

    def finish(self) -> Units:
        kept = []
        for name, stratum in self._strata.items():
            if not self._by_column:
                stratum.threshold = min(stratum.threshold, 1 / self._heaviest)
            stratum.trim(self._share(name))
            units = stratum.batches[0]
            units.rows["weight"] = np.maximum(units.rows["weight"], 1 / stratum.threshold)
            kept.append(units)
        return kept[0] if len(kept) == 1 else Units.join(kept)
