"""What each `wal_compression` would write and cost."""

from collections.abc import Mapping

import numpy as np

from replay.jobs.advice import sizes
from replay.jobs.advice.costs import Cost, Costs
from replay.jobs.advice.wal import archive, pace
from replay.jobs.advice.wal.images import IMAGES, ImageSizes, is_whole, sizes_by_codec
from replay.model.summary import Summary
from replay.model.units import Method, Units
from replay.results.advise_wal import SettingRow, WalAdvice
from replay.sources.wal.plan import WalPlan
from replay.system.progress import Progress

SETTINGS = {"off": "none", "pglz": "pglz", "lz4": "lz4", "zstd": "zstd"}  # And their codecs.
CODECS = ("pglz", "lz4", "zstd")
_IMAGES_THAT_SHOW_THE_SETTING = 32


def _latest_setting(images: Units, summary: Summary, by_codec: Mapping[str, ImageSizes]) -> str:
    """What the last images show, of those that any compressor would have kept."""
    shrunk = [by_codec[codec].kept < images.raw_sizes for codec in CODECS]
    telling = images.rows[np.logical_and.reduce(shrunk)]
    if not len(telling):  # A compressor may refuse most, so any compressed one shows it was on.
        raw_bytes = {codec: summary.total(IMAGES, codec).raw_bytes for codec in CODECS}
        return max(raw_bytes, key=raw_bytes.__getitem__) if any(raw_bytes.values()) else "off"
    in_order = telling["method"][np.argsort(telling["lsn"], kind="stable")]
    method = Method(int(np.bincount(in_order[-_IMAGES_THAT_SHOW_THE_SETTING:]).argmax()))
    return "off" if method == Method.none else method.name


def _row(
    setting: str, sized: ImageSizes, cost: Cost, raw_bytes: float, timed: pace.Pace | None
) -> SettingRow:
    write, restore = cost.compress * raw_bytes, cost.decompress * raw_bytes
    image_bytes, per_day = round(sized.image_bytes.mean), None
    if timed and sized.wal_bytes is not None:
        per_day = timed.bytes_a_day(sized.wal_bytes, image_bytes)
    return SettingRow(
        setting=setting,
        image_bytes=image_bytes,
        image_bytes_interval=sized.image_bytes.interval(),
        wal_bytes=sized.wal_bytes,
        wal_bytes_per_day=per_day,
        write_seconds=write,
        restore_seconds=restore,
        write_core_share=timed.core_share(write) if timed else None,
        restore_core_share=timed.core_share(restore) if timed else None,
    )


def _holds_all(plan: WalPlan, summary: Summary) -> bool:
    """Whether no trace beside the files has added to the summary."""
    facts = summary.wal
    assert facts
    return plan.pieces[0].lsn <= facts.first_lsn and facts.last_lsn < plan.pieces[-1].end


def _add_archive(
    advice: WalAdvice, summary: Summary, plan: WalPlan | None, progress: Progress
) -> None:
    if not is_whole(summary):
        advice.archive_withheld = "A filter left out part of the WAL."
        return
    if not plan or not _holds_all(plan, summary):
        advice.archive_withheld = (
            "A trace keeps the page images, but not the other records. Give the WAL files."
        )
        return
    # Without page images, every setting writes the same.
    rewritten = SETTINGS if advice.settings else {"off": "none"}
    try:
        found = archive.predict(plan, summary, rewritten, progress)
    except archive.WithheldError as error:
        advice.archive_withheld = str(error)
        return
    found = {setting: found.get(setting, found["off"]) for setting in SETTINGS}
    advice.archive_bytes = {
        setting: {codec: round(size.mean) for codec, size in by_codec.items()}
        for setting, by_codec in found.items()
    }
    if any(size.variance for size in found["off"].values()):
        advice.archive_bytes_interval = {
            setting: {codec: size.interval() or [0, 0] for codec, size in by_codec.items()}
            for setting, by_codec in found.items()
        }


def predict(
    images: Units, summary: Summary, costs: Costs, plan: WalPlan | None, progress: Progress
) -> WalAdvice:
    facts, stored = summary.wal, summary.total(IMAGES)
    assert facts
    timed = pace.pace_of(images, facts)
    advice = WalAdvice(
        major=facts.major,
        current=None,
        mixed=False,
        seconds=timed.seconds if timed else None,
        checkpoints=None if facts.checkpoints is None else len(facts.checkpoints),
        cycles=len(pace.cycles_of(facts)),
        covers_cycle=pace.covers_cycle(images, facts),
        packing=max(facts.packing, key=facts.packing.__getitem__, default=None),
        image_bytes=dict.fromkeys(SETTINGS, 0),
        settings=[],
    )
    if len(images):
        progress("compressing page images", None)
        by_codec = sizes_by_codec(images, summary, list(SETTINGS.values()))
        advice.settings = [
            _row(setting, by_codec[codec], costs[codec], stored.raw_bytes, timed)
            for setting, codec in SETTINGS.items()
        ]
        advice.image_bytes = {row.setting: row.image_bytes for row in advice.settings}
        if is_whole(summary):
            advice.current = _latest_setting(images, summary, by_codec)
            advice.mixed = sizes.is_mixed(stored.stored_bytes, advice.image_bytes[advice.current])
    _add_archive(advice, summary, plan, progress)
    return advice
