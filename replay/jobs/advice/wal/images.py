"""The size of the page images, and so of the WAL, under each codec."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from replay.jobs.advice import sizes
from replay.kernels import rules
from replay.model.blobs import Array
from replay.model.intervals import Estimate
from replay.model.summary import Summary
from replay.model.units import PAGE_SIZE, Kind, Method, Units

IMAGES = (Kind.page_image,)
_WITH_PAGE_HEADERS = PAGE_SIZE / (PAGE_SIZE - 24)


@dataclass(frozen=True)
class ImageSizes:
    kept: Array  # As the server would store each sampled image.
    image_bytes: Estimate  # Of the whole input.
    wal_bytes: int | None  # None where a filter hides part of the WAL.


def is_whole(summary: Summary) -> bool:
    """Whether the summary accounts for all records and all images of its stretch of WAL."""
    return bool(summary.wal and summary.wal.span_bytes) and not summary.images_filtered


def _image_bytes(images: Units, summary: Summary, codec: str, kept: Array) -> Estimate:
    """Images that are stored with this codec count as they are; the others are scaled up."""
    rows = images.rows
    total = Estimate(0, 0, np.inf)
    for method in Method:
        known = summary.total(IMAGES, method.name)
        which = rows["method"] == method
        if method.name == codec or not known.units:
            part = Estimate(known.stored_bytes, 0, np.inf)
        elif which.any():
            part = sizes.scaled(
                kept[which], rows["raw_size"][which], known.raw_bytes, rows["weight"][which]
            )
        else:  # Too rare to be in the sample. Raw ones among compressed ones had been refused.
            ratio = 1 if method == Method.none else kept.sum() / images.raw_sizes.sum()
            part = Estimate(known.raw_bytes * ratio, 0, np.inf)
        total = total.plus(part)
    return total


def _hole_fields(images: Units, compressed: Array) -> float:
    has_field = compressed & (images.rows["hole_length"] > 0)
    return float(images.rows["weight"] @ has_field) * rules.HOLE_LENGTH_BYTES


def sizes_by_codec(images: Units, summary: Summary, names: Sequence[str]) -> dict[str, ImageSizes]:
    """`images` is a weighted sample of those that the summary counts."""
    streams = sizes.stream_sizes(images, list(names))
    is_compressed = images.rows["method"] != Method.none
    now = summary.total(IMAGES).stored_bytes + _hole_fields(images, is_compressed)
    by_codec = {}
    for codec in names:
        kept = rules.kept_sizes(images, streams[codec])
        image_bytes, wal_bytes = _image_bytes(images, summary, codec, kept), None
        if summary.wal and is_whole(summary):
            change = image_bytes.mean + _hole_fields(images, kept < images.raw_sizes) - now
            wal_bytes = round(summary.wal.span_bytes + change * _WITH_PAGE_HEADERS)
        by_codec[codec] = ImageSizes(kept, image_bytes, wal_bytes)
    return by_codec
