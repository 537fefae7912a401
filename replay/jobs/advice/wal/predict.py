"""What each `wal_compression` would write and cost."""

from collections.abc import Sequence

import numpy as np

from replay.jobs.advice import sizes
from replay.jobs.advice.costs import Costs
from replay.kernels import codecs, rules
from replay.model.blobs import Array, Blobs
from replay.model.intervals import Estimate
from replay.model.summary import Summary
from replay.model.units import PAGE_SIZE, Kind, Method, Units
from replay.model.wal_facts import CommitSpan
from replay.system.files import Json

SETTINGS = {"off": "none", "pglz": "pglz", "lz4": "lz4", "zstd": "zstd"}
STUDIES = ("snappy", "lz4hc")
_IMAGES = (Kind.page_image,)
_WITH_PAGE_HEADERS = PAGE_SIZE / (PAGE_SIZE - 24)
_LATEST = 32
_FEWEST_TIMED = 0.5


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


def _latest_setting(images: Units, summary: Summary, compressible: Array) -> str:
    """What the last images show, of those that any compressor would have kept."""
    telling = images.rows[compressible]
    if not len(telling):  # A compressor may refuse most, so any compressed one shows it was on.
        raw_bytes = {name: summary.total(_IMAGES, name).raw_bytes for name in list(SETTINGS)[1:]}
        return max(raw_bytes, key=raw_bytes.__getitem__) if any(raw_bytes.values()) else "off"
    latest = telling["method"][np.argsort(telling["lsn"], kind="stable")[-_LATEST:]]
    return Method(int(np.bincount(latest).argmax())).name.replace("none", "off")


def _pace(images: Units, commits: Sequence[CommitSpan]) -> tuple[float, float] | None:
    """The seconds between commits, and the share of the images that was written in them."""
    seconds = sum(max(span.last_time - span.first_time, 0) for span in commits) / 1e6
    edges = np.array([(span.first_lsn, span.last_lsn) for span in commits], np.uint64).ravel()
    inside = edges.searchsorted(images.rows["lsn"]) % 2
    share = float(np.average(inside, weights=images.rows["weight"] * images.raw_sizes))
    return (seconds, share) if seconds and share >= _FEWEST_TIMED else None


def predict(images: Units, summary: Summary, costs: Costs) -> Json:
    facts, stored = summary.wal, summary.total(_IMAGES)
    assert facts
    is_whole = bool(facts.span_bytes) and not summary.images_filtered
    seconds, timed_share = _pace(images, facts.commits) or (None, 0)
    streams = sizes.stream_sizes(images, list(costs))
    now = stored.stored_bytes + _hole_fields(images, images.rows["method"] != Method.none)
    rows: dict[str, Json] = {}
    for codec, cost in costs.items():
        kept = rules.kept_sizes(images, streams[codec])
        image_bytes = _image_bytes(images, summary, codec, kept)
        change = image_bytes.mean + _hole_fields(images, kept < images.raw_sizes) - now
        write, restore = cost.compress * stored.raw_bytes, cost.decompress * stored.raw_bytes
        rows[codec] = {
            "image_bytes": round(image_bytes.mean),
            "image_bytes_interval": image_bytes.interval(),
            "wal_bytes": round(facts.span_bytes + change * _WITH_PAGE_HEADERS)
            if is_whole
            else None,
            "write_seconds": write,
            "restore_seconds": restore,
            "write_core_share": seconds and timed_share * write / seconds,
            "restore_core_share": seconds and timed_share * restore / seconds,
            "together_bytes": round(image_bytes.mean * _together(images, codec, kept)),
        }
    settings = [{"setting": name} | rows[codec] for name, codec in SETTINGS.items()]
    kept_by_all = [rules.kept_compressed(images, streams[codec]) for codec in list(SETTINGS)[1:]]
    current = _latest_setting(images, summary, np.logical_and.reduce(kept_by_all))
    explained = rows[SETTINGS[current]]["image_bytes"]
    return {
        "major": facts.major,
        "current": current if is_whole else None,
        "mixed": is_whole and sizes.is_mixed(stored.stored_bytes, explained),
        "seconds": seconds,
        "image_bytes": {row["setting"]: row["image_bytes"] for row in settings},
        "settings": settings,
        "studies": [{"codec": codec} | rows[codec] for codec in STUDIES if codec in rows],
    }


def without_images(summary: Summary) -> Json:
    assert summary.wal
    nothing = {"major": summary.wal.major, "current": None, "mixed": False, "seconds": None}
    return nothing | {"image_bytes": dict.fromkeys(SETTINGS, 0), "settings": [], "studies": []}
