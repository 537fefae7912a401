"""Values of the census, together with the units that were read for them."""

from typing import NamedTuple

from replay.model.blobs import Array, Blobs
from replay.model.units import Units


class Fetched(NamedTuple):
    values: Array
    units: Units  # One for each value. Their origins and weights are set later.

    def select(self, which: Array) -> "Fetched":
        return Fetched(self.values[which], self.units.select(which))


def as_units(values: Array, streams: Blobs, **fields: object) -> Units:
    return Units.of(streams, [], method=values["method"], block=values["block"], **fields)
