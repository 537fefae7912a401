"""The server's rules for keeping a unit raw."""

import numpy as np

from replay.cyext.heap import DATUM_OVERHEAD
from replay.model.blobs import Array
from replay.model.units import DATUM_KINDS, Kind, Units

HOLE_LENGTH_BYTES = 2  # Only a compressed image with a hole has this field in its record.


def kept_compressed(units: Units, stream_sizes: Array) -> Array:
    """Which streams the server would store. A size of 0 or less is a refusal."""
    rows = units.rows
    has_hole = (rows["kind"] == Kind.page_image) & (rows["hole_length"] > 0)
    overhead = np.where(has_hole, HOLE_LENGTH_BYTES, 0)
    overhead[np.isin(rows["kind"], DATUM_KINDS)] = DATUM_OVERHEAD
    return (stream_sizes > 0) & (stream_sizes + overhead < units.raw_sizes)


def kept_sizes(units: Units, stream_sizes: Array) -> Array:
    return np.where(kept_compressed(units, stream_sizes), stream_sizes, units.raw_sizes)
