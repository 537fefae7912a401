"""What each `wal_compression` would write and cost."""

import numpy as np

from replay.advice import sizes
from replay.advice.costs import Costs
from replay.blobs import Array, Blobs
from replay.files import Json
from replay.intervals import Estimate
from replay.kernels import codecs, rules
from replay.summary import Summary
from replay.units import PAGE_SIZE, Kind, Method, Units

SETTINGS = {"off": "none", "pglz": "pglz", "lz4": "lz4", "zstd": "zstd"}
STUDIES = ("snappy", "lz4hc")
_IMAGES = (Kind.page_image,)
_WITH_PAGE_HEADERS = PAGE_SIZE / (PAGE_SIZE - 24)


def _image_bytes(images: Units, summary: Summary, codec: str, kept: Array) -> Estimate:
    """Images that are stored with this codec count as they are; the others are scaled up."""
    rows = images.rows
    total = Estimate(0, 0, np.inf)
    for method in Method:
        known = summary.total(_IMAGES, method.name)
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


def _together(images: Units, codec: str, kept: Array) -> float:
    """The size with each record's images compressed as one, over the size one at a time."""
    _, record, counts = np.unique(images.rows["lsn"], return_inverse=True, return_counts=True)
    shared = np.flatnonzero(counts[record] > 1)
    if not len(shared):
        return 1.0
    shared = shared[np.argsort(record[shared], kind="stable")]
    raw = codecs.decompress(images.select(shared))
    firsts = np.flatnonzero(np.diff(record[shared], prepend=-1))
    joined = Blobs(raw.data, raw.offsets[firsts], np.add.reduceat(raw.sizes, firsts))
    streams = codecs.compress(codec, joined).sizes
    together = np.where(streams > 0, np.minimum(streams, joined.sizes), joined.sizes)
    return float(1 + (together.sum() - kept[shared].sum()) / kept.sum())


def current_setting(summary: Summary) -> str:
    """A compressor may refuse most images, so any compressed one shows that it was on."""
    raw_bytes = {name: summary.total(_IMAGES, name).raw_bytes for name in list(SETTINGS)[1:]}
    return max(raw_bytes, key=raw_bytes.__getitem__) if any(raw_bytes.values()) else "off"


def predict(images: Units, summary: Summary, costs: Costs) -> Json:
    facts, stored = summary.wal, summary.total(_IMAGES)
    assert facts
    seconds = (facts.last_commit - facts.first_commit) / 1e6 or None
    streams = sizes.stream_sizes(images, list(costs))
    now = stored.stored_bytes + _hole_fields(images, images.rows["method"] != Method.none)
    rows = {}
    for codec, cost in costs.items():
        kept = rules.kept_sizes(images, streams[codec])
        image_bytes = _image_bytes(images, summary, codec, kept)
        change = image_bytes.mean + _hole_fields(images, kept < images.raw_sizes) - now
        write, restore = cost.compress * stored.raw_bytes, cost.decompress * stored.raw_bytes
        rows[codec] = {
            "image_bytes": round(image_bytes.mean),
            "image_bytes_interval": image_bytes.interval(),
            "wal_bytes": round(facts.span_bytes + change * _WITH_PAGE_HEADERS)
            if facts.span_bytes
            else None,
            "write_seconds": write,
            "restore_seconds": restore,
            "write_core_share": seconds and write / seconds,
            "restore_core_share": seconds and restore / seconds,
            "together_bytes": round(image_bytes.mean * _together(images, codec, kept)),
        }
    settings = [{"setting": name} | rows[codec] for name, codec in SETTINGS.items()]
    return {
        "major": facts.major,
        "current": current_setting(summary),
        "seconds": seconds,
        "image_bytes": {row["setting"]: row["image_bytes"] for row in settings},
        "settings": settings,
        "studies": [{"codec": codec} | rows[codec] for codec in STUDIES if codec in rows],
    }


def without_images(summary: Summary) -> Json:
    assert summary.wal
    nothing = {"major": summary.wal.major, "current": None, "seconds": None}
    return nothing | {"image_bytes": dict.fromkeys(SETTINGS, 0), "settings": [], "studies": []}
