"""Page images under codecs that are no server setting, and compressed a whole record at a time."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from replay.errors import UnavailableError
from replay.kernels import codecs, rules
from replay.model.blobs import Array, Blobs
from replay.model.units import Units
from replay.trace.reading import read

_CODECS = ("pglz", "lz4", "zstd", "snappy", "lz4hc")
_MOST_SEGMENTS = 4


class ImageSizes(NamedTuple):
    """Shares of the images' raw size."""

    codec: str
    one_by_one: float
    by_record: float  # With all images of a record compressed as one.


def _bytes_saved_together(images: Units, raw: Blobs, codec: str, kept: Array) -> int:
    _, record, counts = np.unique(images.rows["lsn"], return_inverse=True, return_counts=True)
    shared = np.flatnonzero(counts[record] > 1)
    if not len(shared):
        return 0
    records = np.split(shared, np.flatnonzero(np.diff(record[shared])) + 1)
    joined = Blobs.of([b"".join(raw[index] for index in indexes) for indexes in records])
    streams = codecs.compress(codec, joined).sizes
    together = np.where(streams > 0, np.minimum(streams, joined.sizes), joined.sizes)
    return int(kept[shared].sum() - together.sum())


def measure(segments: Sequence[Path], notes: list[str]) -> list[ImageSizes]:
    """From the first segments of some WAL. A codec that this machine lacks gets a note."""
    images = read(segments[:_MOST_SEGMENTS], datums=False).units
    raw = codecs.decompress(images)
    raw_bytes = int(raw.sizes.sum())
    rows = []
    for codec in _CODECS:
        try:
            kept = rules.kept_sizes(images, codecs.compress(codec, raw).sizes)
        except UnavailableError as error:
            notes.append(f"The page images are not tried under {codec}: {error}.")
            continue
        alone = int(kept.sum())
        together = alone - _bytes_saved_together(images, raw, codec, kept)
        rows.append(ImageSizes(codec, alone / raw_bytes, together / raw_bytes))
    return rows
