"""A seeded sample of a stream of units, in bounded memory.

Each unit draws a random key, and those below a falling threshold are kept. So the sample does not
depend on how the stream was batched, and each kept unit's weight is the number it stands for.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from replay.model.blobs import Array, starts
from replay.model.units import DATUM_KINDS, Kind, Origin, Units

# A few huge values can be most of a column, so each class of sizes is sampled by itself.
SIZE_EDGES = [8 << 10, 64 << 10, 512 << 10, 4 << 20, 32 << 20]
SIZE_CLASSES = len(SIZE_EDGES) + 1

_COST_OF_A_ROW = 128  # So that tiny units cannot outgrow the budget by their rows.
_SLACK = 1.125  # The sample is trimmed once it is this many times its budget.
# A few huge units get more room than their share, since a handful represents nothing.
_FEWEST_UNITS, _ROOM_FOR_FEW = 24, 4

_StratumName = tuple[Origin, int] | None  # A column and a class of sizes; None for the rest.


def column_and_size(units: Units) -> Array:
    """For each unit, its origin times SIZE_CLASSES, plus its class."""
    classes = np.searchsorted(SIZE_EDGES, units.raw_sizes, side="right")
    return np.asarray(units.rows["origin"].astype(np.int64) * SIZE_CLASSES + classes)


def fair_level(needs: Sequence[float], budget: float) -> float:
    """The most that any one gets, if small needs are met in full and the others share the rest."""
    for index, need in enumerate(sorted(needs)):
        if need > (level := budget / (len(needs) - index)):
            return level
        budget -= need
    return max(needs, default=0)


def scramble(values: Array) -> Array:
    """SplitMix64's output function."""
    values = values.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    values = (values ^ values >> 30) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ values >> 27) * np.uint64(0x94D049BB133111EB)
    return np.asarray(values ^ values >> 31)


@dataclass
class _Stratum:
    threshold: float = np.inf
    cost: int = 0  # Of the kept units, less any room that they were given beyond their share.
    held_cost: int = 0  # With that room.
    held_units: int = 0
    seen: int = 0  # The cost of all units, kept or not.
    raw_bytes: float = 0  # That all of them stand for.
    rows: list[Array] = field(default_factory=list)
    keys: list[Array] = field(default_factory=list)
    # The streams, end to end. It is compacted in place, so that they are never held twice.
    data: bytearray = field(default_factory=bytearray)
    origins: dict[Origin, int] = field(default_factory=dict)  # With their numbers in `rows`.

    def add(self, units: Units, keys: Array) -> None:
        kept = keys < self.threshold
        packed = Units.join([units.select(kept)])
        numbers = [self.origins.setdefault(origin, len(self.origins)) for origin in packed.origins]
        packed.rows["origin"] = np.array(numbers, np.uint32)[packed.rows["origin"]]
        self.rows.append(packed.rows)
        self.data += packed.data.data
        self.keys.append(keys[kept])
        costs = units.raw_sizes + _COST_OF_A_ROW
        added = int(costs[kept].sum())
        self.cost += added
        self.held_cost += added
        self.held_units += len(packed)
        self.seen += int(costs.sum())
        self.raw_bytes += float(units.rows["weight"] @ units.raw_sizes)

    def _keep(self, kept: Array, sizes: Array) -> None:
        """Move each run of streams that stay down over those that go."""
        edges = np.flatnonzero(np.diff(kept, prepend=False, append=False))
        size = 0
        with memoryview(self.data) as data:
            for start, end in np.append(0, np.cumsum(sizes))[edges].reshape(-1, 2).tolist():
                data[size : size + end - start] = data[start:end]
                size += end - start
        del self.data[size:]

    def fit(self, budget: int) -> None:
        """Like `trim`, but quick where all would stay, as in most of many small strata."""
        are_few = self.held_units <= _FEWEST_UNITS and self.held_cost <= _ROOM_FOR_FEW * budget
        if are_few or self.held_units == 1:
            self.cost = min(budget, self.held_cost)
        else:
            self.trim(budget)

    def trim(self, budget: int) -> None:
        keys, rows = np.concatenate(self.keys), np.concatenate(self.rows)
        order = np.argsort(keys)
        costs = rows["raw_size"].astype(np.int64) + _COST_OF_A_ROW
        spent = np.cumsum(costs[order])
        limits = [budget, _ROOM_FOR_FEW * budget]
        within, stretched = map(int, spent.searchsorted(limits, side="right"))
        fitting = max(within, min(_FEWEST_UNITS, stretched), 1)
        beyond = keys[order[fitting:]]
        beyond = beyond[beyond > keys[order[fitting - 1]]] if len(beyond) else beyond
        self.threshold = min(beyond[0], self.threshold) if len(beyond) else self.threshold
        kept = keys < self.threshold
        self._keep(kept, rows["stream_size"].astype(np.int64))
        self.rows, self.keys = [rows[kept]], [keys[kept]]
        self.held_cost, self.held_units = int(costs[kept].sum()), len(self.keys[0])
        self.cost = min(budget, self.held_cost)

    def units(self) -> Units:
        rows, names = np.concatenate(self.rows), list(self.origins)
        used, rows["origin"] = np.unique(rows["origin"], return_inverse=True)
        rows["offset"] = starts(rows["stream_size"].astype(np.int64))
        return Units(rows, np.frombuffer(self.data, np.uint8), [names[index] for index in used])


class Sampler:
    """Keeps about `budget` raw bytes.

    By default all kept units end with one weight, so that a plain pass over them represents the
    input. With `by_column`, page images and datums can each claim half the budget, and each
    class of sizes in each column a share of that.
    """

    def __init__(self, budget: int, seed: int = 0, *, by_column: bool = False) -> None:
        self._budget = budget
        self._salt = scramble(np.array([seed % 2**64], np.uint64))
        self._by_column = by_column
        self._others = 0
        self._heaviest = 1.0
        self._strata: defaultdict[_StratumName, _Stratum] = defaultdict(_Stratum)

    def _shares(self) -> dict[_StratumName, int]:
        """What one stratum does not need goes to the others."""
        needs = {name: stratum.seen for name, stratum in self._strata.items()}
        half, images = self._budget // 2, needs.pop(None, 0)
        shares: dict[_StratumName, int] = {None: max(half, self._budget - sum(needs.values()))}
        level = fair_level(list(needs.values()), max(half, self._budget - images))
        return shares | dict.fromkeys(needs, int(level))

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
        apart = np.isin(rows["kind"], DATUM_KINDS) & self._by_column
        codes = np.where(apart, column_and_size(units), -1)
        for code in np.unique(codes).tolist():
            name = (units.origins[code // SIZE_CLASSES], code % SIZE_CLASSES) if code >= 0 else None
            self._strata[name].add(units.select(codes == code), keys[codes == code])
        if sum(stratum.cost for stratum in self._strata.values()) > _SLACK * self._budget:
            shares = self._shares()
            for name, stratum in self._strata.items():
                if stratum.cost > shares[name]:
                    stratum.fit(shares[name])

    def finish(self) -> Units:
        kept, shares = [], self._shares()
        for name, stratum in self._strata.items():
            if not self._by_column:
                stratum.threshold = min(stratum.threshold, 1 / self._heaviest)
            stratum.trim(shares[name])
            units = stratum.units()
            weights = np.maximum(units.rows["weight"], 1 / stratum.threshold)
            if name and stratum.threshold < np.inf:  # The weights must give the known total.
                weights = np.maximum(weights * stratum.raw_bytes / (weights @ units.raw_sizes), 1)
            units.rows["weight"] = weights
            kept.append(units)
        return kept[0] if len(kept) == 1 else Units.join(kept)
