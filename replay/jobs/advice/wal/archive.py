"""The size of the archive under each setting: of all the WAL, or scaled up from windows of it."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from replay.errors import InputError
from replay.jobs.advice.wal.images import IMAGES
from replay.jobs.advice.wal.rewrite import archived
from replay.model.blobs import Array
from replay.model.intervals import Estimate
from replay.model.summary import Summary
from replay.model.units import PAGE_SIZE
from replay.results.advise_wal import ARCHIVE_CODECS
from replay.sources.wal.plan import WalPlan
from replay.sources.wal.records import Records, records_in
from replay.system.parallel import ordered_map
from replay.system.progress import Progress

Sizes = dict[str, dict[str, Estimate]]  # By setting and archive codec.

# These three are of WAL with its images uncompressed.
_WINDOW = 128 << 10
_HISTORY = 2 << 20  # Before each window, as far as zstd looks back.
BYTES_FOR_A_WINDOW = 640 << 10  # That can be rewritten whole in the time that a window takes.

WINDOW_COUNTS = (128, 256, 512, 1024)
_MOST_DRAWS_A_WINDOW = 16  # Where segments were switched early, most draws find only zeros.
_SMALL_DOUBT = 0.03
TOLERABLE_DOUBT = 0.05
_ACTIVITY = "compressing the archive"


class WithheldError(Exception):
    """The sizes cannot be given within 5%. The message says why, in whole sentences."""


_CHANGED = "The WAL files changed while they were read. Give a copy of them."


def _amounts(batches: Iterable[Records]) -> Array:
    """The raw bytes of the page images, and the bytes of all else."""
    amounts = np.zeros(2)
    for records in batches:
        images = records.images
        amounts += images.raw_sizes.sum(), len(records.data) - images.streams.sizes.sum()
    return amounts


def scaled_up(values: Array, known: Array, known_totals: Array) -> Estimate:
    """The total of `values`, by regression on amounts whose totals are known.

    The windows are evenly spaced and in order, so the error is judged from the differences
    between neighbours: a slow change along the WAL is no error of the sample.
    """
    slopes = np.linalg.lstsq(known, values, rcond=None)[0]
    residuals = values - known @ slopes
    weight = known_totals.sum() / known.sum()
    total = known_totals @ slopes + weight * residuals.sum()
    variance = weight**2 * np.sum(np.diff(residuals) ** 2) / 2
    # An amount that the windows hardly met has a slope that they cannot vouch for.
    unmet = np.abs(known_totals - weight * known.sum(axis=0))[np.count_nonzero(known, axis=0) < 8]
    variance += float(np.sum((unmet / 4) ** 2))
    return Estimate(float(total), float(variance), len(values) - 2)


def _doubt(sizes: Sizes) -> float:
    """The widest half of an interval, as a share of its figure."""
    estimates = [estimate for by_codec in sizes.values() for estimate in by_codec.values()]
    return max(2 * math.sqrt(each.variance) / max(each.mean, 1) for each in estimates)


@dataclass(frozen=True)
class _Window:
    amounts: Array
    sizes: dict[str, Mapping[str, int]]


class _Wal:
    def __init__(self, plan: WalPlan, summary: Summary, codecs: Mapping[str, str]) -> None:
        facts, images = summary.wal, summary.total(IMAGES)
        assert facts
        self._plan, self._codecs = plan, codecs
        self._lsns = facts.first_lsn, facts.last_lsn + 1
        self.totals = np.array([images.raw_bytes, facts.record_bytes - images.stored_bytes])
        self._stored_share = facts.record_bytes / self.totals.sum()
        length = sum(
            max(min(piece.end, self._lsns[1]) - max(piece.lsn, self._lsns[0]), 0)
            for piece in plan.pieces
        )
        self._draws_a_window = min(max(round(length / facts.span_bytes), 1), _MOST_DRAWS_A_WINDOW)
        self._windows: dict[int, _Window | None] = {}  # By their first LSN.

    def whole(self, progress: Progress) -> Sizes:
        def under(codec: str) -> dict[str, Estimate]:
            amounts = np.zeros(2)

            def counted() -> Iterator[Records]:
                for records in records_in(self._plan, self._lsns):
                    amounts[:] += _amounts([records])
                    yield records

            sizes = archived(self._plan, codec, self._lsns[0], [], counted())
            if not np.allclose(amounts, self.totals, rtol=0.001):
                raise WithheldError(_CHANGED)
            return {name: Estimate(sizes[name], 0, np.inf) for name in ARCHIVE_CODECS}

        progress(_ACTIVITY, None)
        return dict(zip(self._codecs, ordered_map(under, self._codecs.values(), None), strict=True))

    def _as_stored(self, size: int) -> int:
        return max(round(size * self._stored_share / PAGE_SIZE), 1) * PAGE_SIZE

    def _window(self, start: int) -> _Window | None:
        end = min(start + self._as_stored(_WINDOW), self._lsns[1])
        counted = list(records_in(self._plan, (max(start, self._lsns[0]), end)))
        if not counted:
            return None
        first = max(start - self._as_stored(_HISTORY), self._lsns[0])
        before = list(records_in(self._plan, (first, start)))
        sizes: dict[str, Mapping[str, int]] = {
            setting: archived(self._plan, codec, first, before, counted)
            for setting, codec in self._codecs.items()
        }
        return _Window(_amounts(counted), sizes)

    def _starts(self, draws: int) -> list[int]:
        """One cell of a grid in each of so many equal stretches, and among them all earlier ones.

        A fixed step could keep time with the workload or with the segments, so the place in each
        stretch is drawn. The same seed draws the same places for a stretch that is halved.
        """
        stretches = WINDOW_COUNTS[0] * self._draws_a_window
        chance = np.random.default_rng(0)
        shares = (np.arange(stretches) + chance.random(stretches)) / stretches
        while stretches < draws:
            stretches *= 2
            other_halves = (shares * stretches).astype(np.int64) ^ 1
            shares = np.append(shares, (other_halves + chance.random(len(shares))) / stretches)
        cell = self._as_stored(_WINDOW)
        return sorted({lsn // cell * cell for lsn in self._plan.lsns_at(shares, self._lsns)})

    def sampled(self, count: int, progress: Progress) -> Sizes | None:
        """None if too few windows hold a record."""
        starts = self._starts(count * self._draws_a_window)
        new = [start for start in starts if start not in self._windows]
        for done, window in enumerate(ordered_map(self._window, new, None)):
            self._windows[new[done]] = window
            progress(_ACTIVITY, done / len(new))
        windows = [window for start in starts if (window := self._windows[start])]
        if len(windows) < WINDOW_COUNTS[0] // 4:
            return None
        known = np.array([window.amounts for window in windows])
        return {
            setting: {
                codec: scaled_up(
                    np.array([window.sizes[setting][codec] for window in windows]),
                    known,
                    self.totals,
                )
                for codec in ARCHIVE_CODECS
            }
            for setting in self._codecs
        }


def _sizes(wal: _Wal, progress: Progress) -> Sizes:
    for count in WINDOW_COUNTS:
        if wal.totals.sum() <= count * BYTES_FOR_A_WINDOW:
            return wal.whole(progress)
        sizes = wal.sampled(count, progress)
        if sizes and _doubt(sizes) <= _SMALL_DOUBT:
            return sizes
    if not sizes or _doubt(sizes) > TOLERABLE_DOUBT:
        raise WithheldError(
            "This WAL varies too much for a sample to give them within 5%. Give less of it."
        )
    return sizes


def predict(
    plan: WalPlan, summary: Summary, codecs: Mapping[str, str], progress: Progress
) -> Sizes:
    """`codecs` has the codec of each setting. Raises WithheldError."""
    try:
        return _sizes(_Wal(plan, summary, codecs), progress)
    except InputError as error:  # They were sound when they were first read.
        raise WithheldError(_CHANGED) from error
