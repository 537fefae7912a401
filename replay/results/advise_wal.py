"""What each `wal_compression` would write and cost."""

from typing import Annotated, Literal

from msgspec import UNSET, Meta, Struct, UnsetType

from replay.results.base import Count, Interval

Goal = Literal["archive", "wal", "cpu"]
ARCHIVE_CODECS = ("zstd", "lz4", "gzip")

_NotNegative = Annotated[float, Meta(ge=0)]


class ImageCosts(Struct, kw_only=True):
    image_bytes: Count
    image_bytes_interval: Interval | None
    wal_bytes: Count | None  # None where a filter hides part of the WAL.
    write_seconds: _NotNegative
    restore_seconds: _NotNegative
    write_core_share: _NotNegative | None  # None where the commits do not show the pace.
    restore_core_share: _NotNegative | None
    together_bytes: Count | UnsetType = UNSET  # Only in results of release 0.1.0.


class SettingRow(ImageCosts, kw_only=True):
    setting: str
    wal_bytes_per_day: Count | None = None


class StudiedCodec(ImageCosts, kw_only=True):
    codec: str


class WalAdvice(Struct, kw_only=True):
    major: int
    current: str | None  # The setting that the last page images show.
    mixed: bool
    seconds: float | None  # From the first commit to the last.
    checkpoints: Count | None = None  # None for a trace of release 0.1.0.
    cycles: Count = 0  # From one checkpoint to the next, without a gap.
    covers_cycle: bool = False  # Whole cycles are enough of the WAL to decide on.
    packing: str | None = None  # The codec that the input's files are compressed with.
    image_bytes: dict[str, Count]
    settings: list[SettingRow]  # Empty if there are no page images.
    archive_bytes: dict[str, dict[str, Count]] | None = None  # By setting and codec.
    archive_bytes_interval: dict[str, dict[str, Interval]] | None = None  # Only from a sample.
    archive_withheld: str | None = None  # Why there are no sizes of the archive.
    studies: list[StudiedCodec] | UnsetType = UNSET  # Only in results of release 0.1.0.
