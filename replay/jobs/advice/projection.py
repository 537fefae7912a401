"""The end-to-end change that a profile's shares and the codecs' times imply."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from replay.errors import InputError
from replay.jobs.advice.methods import CODECS, UNCOMPRESSED
from replay.jobs.advice.toast.decisions import obstacle_to
from replay.jobs.advice.toast.run import ToastAdvice
from replay.jobs.advice.wal.predict import SETTINGS
from replay.jobs.profile.share import wilson
from replay.results import words
from replay.results.advise import ColumnAdvice, Projected, Projection
from replay.results.advise_wal import WalAdvice
from replay.results.attribution import PLANNER_STATISTICS
from replay.results.profile import DECOMPRESSION, Caller, ProfileResult

_WAL_CAUSES = ("page restore", "WAL insert")
_DETOASTING, _TOASTING, _REPLAYING = "detoasting", "TOAST compression", "the replay loop"
_AS_IN_A_SERVER = ("postgres", "pglz-hacked", "lz4", "zstd")


def amdahl(share: float, time_ratio: float) -> float:
    """The speed-up of a whole, when `share` of it takes `time_ratio` times as long."""
    return 1 / max(1 - share + share * time_ratio, 1e-3)


def check_profile(profile: ProfileResult) -> None:
    if profile.stages and profile.stages.kernel not in _AS_IN_A_SERVER:
        raise InputError(
            f"the profile is of a replay through {profile.stages.kernel}, which no server runs, so "
            "nothing can be projected from it"
        )


class _Effect(NamedTuple):
    """Of another codec on one caller."""

    part: float  # Of the caller's time: what it spends on values that would change.
    time_ratio: float
    growth: float = 1  # Of the stored bytes that are fetched.


class _Weighed(NamedTuple):
    column: ColumnAdvice
    passes: float  # How often each of its values is met, against the other columns.
    can_change: bool


def _seconds(column: ColumnAdvice, method: str, caller: Caller) -> float:
    outcome = column.by_method[method]
    return outcome.read_seconds if caller.direction == DECOMPRESSION else outcome.write_seconds


def _effect_on_columns(weighed: Sequence[_Weighed], caller: Caller, codec: str) -> _Effect | None:
    if caller.codec not in CODECS or codec not in (*CODECS, UNCOMPRESSED):
        return None
    weighed = [each for each in weighed if each.column.current == caller.codec] or weighed
    changing = [each for each in weighed if each.can_change]

    def seconds(columns: Sequence[_Weighed], method: str) -> float:
        return sum(each.passes * _seconds(each.column, method, caller) for each in columns)

    def stored(method: str) -> float:
        return sum(each.passes * each.column.by_method[method].stored_bytes for each in changing)

    before = seconds(changing, caller.codec)
    if not before:
        return None
    return _Effect(
        before / seconds(weighed, caller.codec),
        seconds(changing, codec) / before,
        stored(codec) / stored(caller.codec),
    )


def _effect_on_images(wal: WalAdvice | None, caller: Caller, codec: str) -> _Effect | None:
    is_read = caller.direction == DECOMPRESSION
    seconds = {
        SETTINGS[row.setting]: row.restore_seconds if is_read else row.write_seconds
        for row in (wal.settings if wal else [])
    }
    before = seconds.get(caller.codec)
    return _Effect(1, seconds[codec] / before) if before else None


class _Projector:
    def __init__(self, profile: ProfileResult, wal: WalAdvice | None, toast: ToastAdvice) -> None:
        self._profile, self._wal, self._toast = profile, wal, toast

    def _user_columns(self, codec: str, *, as_read: bool) -> Iterator[_Weighed]:
        workload = self._toast.workload
        for subject in self._toast.subjects:
            passes = workload.use(subject).whole_bytes / subject.prediction.raw_bytes
            is_held_back = subject.first_table and obstacle_to(subject, codec, workload)
            can_change = not is_held_back and not workload.may_read_prefixes(subject)
            yield _Weighed(subject.prediction, passes if as_read else 1, can_change)
        if not as_read:
            for column in self._toast.columns:
                if column.schema is None:
                    yield _Weighed(column, 1, not workload.has_unplaced_prefixes)

    def _effect_on_reads(self, caller: Caller, codec: str) -> _Effect | None:
        workload = self._toast.workload
        weighed = list(self._user_columns(codec, as_read=workload.names_tables))
        effect = _effect_on_columns(weighed, caller, codec)
        if effect and workload.names_tables:  # The profile may have read tables that we lack.
            known = sum(each.passes * each.column.raw_bytes for each in weighed)
            return effect._replace(part=effect.part * known / workload.whole_bytes)
        return effect

    def effect(self, caller: Caller, codec: str) -> _Effect | None:
        """None where nothing can be said."""
        if caller.cause in _WAL_CAUSES:
            return _effect_on_images(self._wal, caller, codec)
        if caller.cause == _REPLAYING:
            columns = [_Weighed(column, 1, True) for column in self._toast.columns]
            on_images = _effect_on_images(self._wal, caller, codec)
            return on_images or _effect_on_columns(columns, caller, codec)
        # Several times as many chunks cost more than a profile of today's can show.
        if codec not in CODECS:
            return None
        if caller.cause == PLANNER_STATISTICS:
            statistics = [_Weighed(column, 1, True) for column in self._toast.statistics]
            return _effect_on_columns(statistics, caller, codec)
        if caller.cause == _TOASTING:
            return _effect_on_columns(list(self._user_columns(codec, as_read=False)), caller, codec)
        if caller.cause == _DETOASTING and caller.prefix is False:
            return self._effect_on_reads(caller, codec)
        return None

    def _fetching_share(self, caller: Caller) -> float:
        """What goes with this caller's decompression. Fetches of prefixes count too, to be safe."""
        if caller.direction != DECOMPRESSION:
            return 0
        profile = self._profile
        fetches = [c for c in profile.fetching_callers if c.cause == caller.cause]
        readers = [c for c in profile.callers if c.cause == caller.cause and not c.prefix]
        part = caller.share / sum(c.share for c in readers)
        return part * sum(c.share for c in fetches)

    def row(self, codec: str) -> Projected | None:
        share = time = more_fetching = 0.0
        for caller in self._profile.callers:
            if caller.share and caller.codec != codec and (effect := self.effect(caller, codec)):
                share += caller.share * effect.part
                time += caller.share * effect.part * effect.time_ratio
                growth = max(effect.growth - 1, 0)
                more_fetching += self._fetching_share(caller) * effect.part * growth
        if not share:
            return None
        # Part of a fetch is the search for its first chunk, which does not grow with the value.
        ratios = [(time + more_fetching) / share, time / share]
        ends = wilson(min(share, 1), self._profile.samples)
        speedups = [amdahl(end, ratio) for end in ends for ratio in ratios]
        return Projected(
            codec=codec,
            share=share,
            time_ratio=ratios[0],
            speedup=amdahl(share, ratios[0]),
            speedup_interval=[min(speedups), max(speedups)],
        )

    def unmatched_share(self) -> float:
        def matched_part(caller: Caller) -> float:
            others = (codec for codec in SETTINGS.values() if codec != caller.codec)
            effects = filter(None, (self.effect(caller, codec) for codec in others))
            return max((effect.part for effect in effects), default=0)

        return sum(caller.share * (1 - matched_part(caller)) for caller in self._profile.callers)


def _left_out(profile: ProfileResult, toast: ToastAdvice) -> Iterator[str]:
    reads = [caller for caller in profile.callers if caller.cause == _DETOASTING]
    if other := sum(caller.share for caller in profile.callers if caller.cause == "other"):
        yield (
            f"{words.percent(other)} of the profile is in codecs for a purpose that these settings "
            "are not known to govern, such as a compressed backup."
        )
    if any(caller.prefix is None for caller in reads):
        yield "This profile does not tell whole reads from reads of a prefix; record it again."
    if any(caller.prefix for caller in reads) or toast.workload.has_unplaced_prefixes:
        yield (
            "No gain is claimed for values that are read by prefix, as with substr(): lz4 fetches "
            "the whole value for that, and can be slower. `replay trial` measures it."
        )
    if reads:
        yield (
            "No gain is claimed for STORAGE EXTERNAL, which fetches several times as many chunks. "
            "`replay trial --method external` measures it."
        )
    if reads and not toast.workload.names_tables:
        yield "The profile names no tables, so each column is weighed by its size."


def project(profile: ProfileResult, wal: WalAdvice | None, toast: ToastAdvice) -> Projection:
    projector = _Projector(profile, wal, toast)
    return Projection(
        denominator=profile.denominator,
        doubt=profile.doubt,
        unmatched_share=projector.unmatched_share(),
        rows=list(filter(None, map(projector.row, SETTINGS.values()))),
        left_out=list(_left_out(profile, toast)),
    )
