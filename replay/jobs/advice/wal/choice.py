"""Which `wal_compression` serves a goal best. docs/wal-advice.md has the rules."""

from collections.abc import Sequence
from dataclasses import dataclass

from replay.jobs.advice.recommendation import TOLERATED_GROWTH, WORTH_LESS_CPU
from replay.results.advise_wal import ARCHIVE_CODECS, Goal, WalAdvice

_WORTH_SAVING = 0.95
_WORTH_SAVING_FOR_A_GOAL = 0.98
_WORTH_THE_DEARER_CODEC = 0.85
_CHEAP_CORE_SHARE = 0.05
# Stronger codecs than the one that stands in for them lose more on compressed images.
_MARGIN_FOR_A_STAND_IN = 0.9


@dataclass(frozen=True)
class Option:
    """A setting, with the figures that decide."""

    setting: str
    wal_bytes: int
    image_bytes: int
    archive_bytes: int | None  # Under the codec that `archive_codec` gives.
    write_seconds: float
    restore_seconds: float
    write_core_share: float | None
    wal_bytes_per_day: int | None

    @property
    def seconds(self) -> float:
        return self.write_seconds + self.restore_seconds


def archive_codec(wal: WalAdvice) -> str:
    """The one that the input is packed with, or the most like it, or else the usual one."""
    if wal.packing in ARCHIVE_CODECS:
        return wal.packing
    return "lz4" if wal.packing == "snappy" else "zstd"


def options_of(wal: WalAdvice) -> dict[str, Option]:
    """The settings that the WAL's version has."""
    archive, codec = wal.archive_bytes, archive_codec(wal)
    return {
        row.setting: Option(
            row.setting,
            row.wal_bytes,
            row.image_bytes,
            archive[row.setting][codec] if archive else None,
            row.write_seconds,
            row.restore_seconds,
            row.write_core_share,
            row.wal_bytes_per_day,
        )
        for row in wal.settings
        if row.wal_bytes and (wal.major >= 15 or row.setting in ("off", "pglz"))
    }


def _best_trade(options: Sequence[Option], now: Option, off: Option) -> Option:
    """The cheapest codec that pays, or the smallest if that is much smaller and affordable."""
    if now is off:
        paying = [each for each in options if each.wal_bytes <= _WORTH_SAVING * off.wal_bytes]
    else:  # Where images are few, so is their cost. Only images that do not shrink speak for off.
        paying = [each for each in options if each.image_bytes <= _WORTH_SAVING * off.image_bytes]
    if not paying:
        return off if off in options else now
    cheapest = min(paying, key=lambda option: option.seconds)
    smallest = min(paying, key=lambda option: option.wal_bytes)
    share = smallest.write_core_share
    is_cheap = share is not None and share <= _CHEAP_CORE_SHARE
    affordable = is_cheap or smallest.write_seconds <= now.write_seconds
    much_smaller = smallest.wal_bytes <= _WORTH_THE_DEARER_CODEC * cheapest.wal_bytes
    return smallest if affordable and much_smaller else cheapest


def _sparing_the_archive(wal: WalAdvice, options: Sequence[Option], now: Option) -> list[Option]:
    """Plain files do not show that there is a compressed archive, so they leave it more room."""
    limit = TOLERATED_GROWTH
    if wal.packing:
        limit = 1 if wal.packing in ARCHIVE_CODECS else _MARGIN_FOR_A_STAND_IN
    largest = limit * (now.archive_bytes or 0)
    return [each for each in options if each is now or (each.archive_bytes or 0) <= largest]


def _balanced(wal: WalAdvice, options: dict[str, Option], now: Option) -> Option:
    everything, off = list(options.values()), options["off"]
    best = _best_trade(_sparing_the_archive(wal, everything, now), now, off)
    if best is off and not wal.packing:  # An archive that may not exist is no reason for off.
        best = _best_trade(everything, now, off)
    growth = best.wal_bytes / now.wal_bytes
    saves_cpu = best.write_seconds <= WORTH_LESS_CPU * now.write_seconds
    is_worth_it = growth <= _WORTH_SAVING or (saves_cpu and growth <= TOLERATED_GROWTH)
    return best if is_worth_it else now


def choose(wal: WalAdvice, options: dict[str, Option], now: Option, goal: Goal | None) -> Option:
    """The sizes of the archive must be known if the goal or the input's packing involves them."""
    if goal is None:
        return _balanced(wal, options, now)

    def cost(option: Option) -> float:
        costs = {"archive": option.archive_bytes or 0, "wal": option.wal_bytes}
        return option.seconds if goal == "cpu" else costs[goal]

    best = min(options.values(), key=cost)
    return best if cost(best) < _WORTH_SAVING_FOR_A_GOAL * cost(now) else now
