"""What each stack of a recording was doing, or why that cannot be told."""

import enum
import functools
import itertools
from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from replay.jobs.profile import symbols
from replay.jobs.profile.stacks import KERNEL, Frame, Recording, Stack
from replay.jobs.profile.symbols import Codec, Meaning
from replay.results.profile import COMPRESSION, DECOMPRESSION, FETCHING

_CAUSES = [*symbols.CAUSES, "other"]
_PROCESS_KINDS = list(symbols.PROCESS_KINDS)
_NOTHING = Meaning(None, len(symbols.CAUSES), len(_PROCESS_KINDS))


class Gap(enum.StrEnum):
    """Why a sample that shows no codec may still belong to one."""

    UNNAMED = "are in code without symbols"
    LOST_CALLERS = "have lost their callers, and may belong to a codec"
    UNFAMILIAR = "have function names that replay does not understand"
    INLINED = "are in the caller of a codec, into which the compiler may have inlined it"
    UNDIRECTED = "are in a codec library, in an unknown direction"


class Finding(NamedTuple):
    is_whole: bool
    may_hide_fetching: bool = False
    gap: Gap | None = None
    activity: str | None = None  # DECOMPRESSION, COMPRESSION or FETCHING.
    codec: str = ""
    is_self: bool = False
    cause: str = ""
    caller: str = ""
    reads_prefix: bool = False


class Analysis:
    def __init__(self, recording: Recording, libraries: Mapping[str, Codec] = {}) -> None:
        """`libraries` has those that hold nothing but one kernel, by file name."""
        self.recording = recording
        self.frames = set(itertools.chain.from_iterable(s.frames for s in recording.weights))
        self.meanings = {
            frame: meaning
            for frame in self.frames
            if (meaning := symbols.meaning_of(frame, libraries))
        }
        self._unloaders = set(filter(symbols.unloads_libraries, self.frames))
        self._meaningful = frozenset(self.meanings)
        self._codec_frames = {f for f, meaning in self.meanings.items() if meaning.codec}
        self._joint_meaning = functools.lru_cache(4096)(self._join_meanings)
        self._serves_a_codec = functools.cache(symbols.may_serve_a_codec)
        self._is_understood = bool(self.meanings) or any(frame.place for frame in self.frames)
        self._server_has_names = any(
            frame.symbol and frame.place in symbols.SERVER_BINARIES for frame in self.frames
        )
        self._anonymous = {frame for frame in self.frames if not (frame.symbol or frame.place)}
        self._suspect_callers = self._callers_of_skipped_codecs()
        self._unnamed_fetchers = self._paths_to_unnamed_fetchers()
        self._kind_by_pid: dict[int, int] = {}
        shared: dict[Finding, Finding] = {}  # Many stacks have equal findings, and need only one.
        findings = (shared.setdefault(each, each) for each in map(self._examine, recording.weights))
        self.findings = dict(zip(recording.weights, findings, strict=True))
        self._settle_directions()

    def finding(self, stack: Stack) -> Finding:
        return self.findings[stack]

    def process_kind(self, stack: Stack) -> str:
        """Without process ids, as in folded stacks, each stack has to speak for itself."""
        kind = self._kind_by_pid[stack.pid] if stack.pid else self._meaning(stack).process_kind
        return _PROCESS_KINDS[kind] if kind < len(_PROCESS_KINDS) else stack.process or "all"

    def keep_only(self, process_kind: str) -> None:
        """Drop the samples of all other kinds of process from the recording."""
        self.recording.drop(lambda stack: self.process_kind(stack) != process_kind)

    def _meaning(self, stack: Stack) -> Meaning:
        return self._joint_meaning(self._meaningful.intersection(stack.frames))

    def _join_meanings(self, frames: frozenset[Frame]) -> Meaning:
        meanings = [_NOTHING, *map(self.meanings.__getitem__, frames)]
        codecs, causes, kinds, *flags = zip(*meanings, strict=True)
        return Meaning(next(filter(None, codecs), None), min(causes), min(kinds), *map(any, flags))

    def _first_codec(self, frames: tuple[Frame, ...]) -> int:
        return min(map(frames.index, self._codec_frames.intersection(frames)))

    def _callers_of_skipped_codecs(self) -> set[Frame]:
        """Frame pointers skip memmove's caller, so a codec's copies show under its own caller."""
        if self.recording.unwinding not in (None, "fp"):
            return set()
        callers = set[Frame]()
        for stack in self.recording.weights:
            frames = stack.frames
            if self._codec_frames.isdisjoint(frames):
                continue
            if frames[-1] not in self._codec_frames and symbols.is_copying(frames[-1]):
                return set()  # A copy with its codec shows that nothing is skipped.
            callers.update(frames[: self._first_codec(frames)][-1:])
        return callers

    def _paths_to_unnamed_fetchers(self) -> set[tuple[Frame, ...]]:
        """A prefix is fetched by a tail call to a function that a stripped server does not name."""
        readers = {frame for frame, meaning in self.meanings.items() if meaning.reads_chunks}
        paths = (
            stack.frames[: stack.frames.index(reader)]
            for stack in (self.recording.weights if readers else ())
            for reader in readers.intersection(stack.frames)
        )
        return {path for path in paths if path and not path[-1].symbol}

    def _examine(self, stack: Stack) -> Finding:
        frames, meaning = stack.frames, self._meaning(stack)
        if stack.pid:
            known = self._kind_by_pid.get(stack.pid, meaning.process_kind)
            self._kind_by_pid[stack.pid] = min(known, meaning.process_kind)
        is_whole = meaning.is_root and not self._is_interrupted(frames)
        if self._unloaders and not self._unloaders.isdisjoint(frames):
            return Finding(is_whole)
        if meaning.codec:
            return self._in_codec(frames, meaning, is_whole)
        worker = len(frames) - 1  # The last frame that works for itself; -1 if there is none.
        while worker >= 0 and self._serves_a_codec(frames[worker]):
            worker -= 1
        copies = 0 <= worker < len(frames) - 1 and symbols.is_copying(frames[worker + 1])
        if copies and (codec := symbols.wrapped_codec(frames[worker])):
            called = _called_by(frames[:worker], meaning, is_whole)
            return called._replace(activity=codec.direction, codec=codec.name)
        if fetching := self._fetching(frames, meaning, is_whole):
            return fetching
        gap = self._gap(stack, worker, meaning, copies)
        is_whole = is_whole and gap != Gap.LOST_CALLERS
        may_hide_fetching = not meaning.is_above_toast and (not is_whole or gap is not None)
        return Finding(is_whole, may_hide_fetching, gap)

    def _is_interrupted(self, frames: tuple[Frame, ...]) -> bool:
        """An address that lies in no file, between two known frames, is a failed unwinding."""
        if not self._anonymous or self._anonymous.isdisjoint(frames):
            return False
        root = next(
            n for n, frame in enumerate(frames) if self.meanings.get(frame, _NOTHING).is_root
        )
        return not self._anonymous.isdisjoint(frames[root:-1])

    def _gap(self, stack: Stack, worker: int, meaning: Meaning, copies: bool) -> Gap | None:
        if worker < 0:
            return Gap.LOST_CALLERS
        frame, is_leaf = stack.frames[worker], worker == len(stack.frames) - 1
        if symbols.could_hide_a_codec(frame, self._server_has_names):
            return Gap.UNNAMED if is_leaf or frame.place else Gap.LOST_CALLERS
        if not is_leaf and frame.place != KERNEL:
            # A folded stack often starts with the name of its process, which is no caller.
            is_process_name = worker == 0 and not stack.process and not meaning.is_root
            is_skipped = copies and frame in self._suspect_callers
            if is_process_name or is_skipped or symbols.starts_a_program(frame):
                return Gap.LOST_CALLERS
        if not self._is_understood or symbols.mentions_a_codec(frame):
            return Gap.UNFAMILIAR
        if is_leaf and not self._codec_frames and symbols.calls_a_codec(frame):
            return Gap.INLINED
        return None

    def _in_codec(self, frames: tuple[Frame, ...], meaning: Meaning, is_whole: bool) -> Finding:
        at = self._first_codec(frames)
        inside = (self.meanings.get(frame, _NOTHING).codec for frame in frames[at:])
        codecs = [codec for codec in inside if codec]
        directions = itertools.chain(
            (codec.direction for codec in codecs),
            (symbols.direction_of(frame.symbol) for frame in reversed(frames[:at])),
        )
        direction = next(filter(None, directions), None)
        leaf = len(frames) - 1
        while leaf > at and symbols.is_inlined(frames[leaf]):
            leaf -= 1
        return _called_by(frames[:at], meaning, is_whole)._replace(
            gap=None if direction else Gap.UNDIRECTED,
            activity=direction,
            codec=codecs[0].name,
            is_self=frames[leaf] in self._codec_frames,
        )

    def _fetching(
        self, frames: tuple[Frame, ...], meaning: Meaning, is_whole: bool
    ) -> Finding | None:
        """Detoasting also copies short values that were never toasted, and that is no fetch."""
        if not (meaning.detoasts or meaning.reads_chunks):
            return self._opening_toast_table(frames, meaning, is_whole)
        meanings = [self.meanings.get(frame, _NOTHING) for frame in frames]
        own = [n for n, each in enumerate(meanings) if each.detoasts or each.reads_chunks]
        if not meaning.reads_chunks:
            called = frames[own[-1] + 1 :]
            if not called or symbols.is_memory_work(called[0]):
                return None
            if any(map(symbols.wraps_decompression, called)):
                return None
        return _called_by(frames[: own[0]], meaning, is_whole)._replace(
            activity=FETCHING, is_self=own[-1] == len(frames) - 1
        )

    def _opening_toast_table(
        self, frames: tuple[Frame, ...], meaning: Meaning, is_whole: bool
    ) -> Finding | None:
        if not meaning.opens_table:
            return None
        at = next(n for n, f in enumerate(frames) if self.meanings.get(f, _NOTHING).opens_table)
        if frames[:at] not in self._unnamed_fetchers:
            return None
        detoasting = meaning._replace(cause=min(meaning.cause, _CAUSES.index("detoasting")))
        return _called_by(frames[:at], detoasting, is_whole)._replace(activity=FETCHING)

    def _settle_directions(self) -> None:
        """A stack that broke off inside a library follows the others, if most of them agree."""
        if all(found.gap != Gap.UNDIRECTED for found in self.findings.values()):
            return
        in_codecs = {stack: found for stack, found in self.findings.items() if found.codec}
        seen: defaultdict[str, Counter[str | None]] = defaultdict(Counter)
        for stack, found in in_codecs.items():
            seen[found.codec][found.activity] += self.recording.weights[stack]
        usual = {
            codec: direction
            for codec, weights in seen.items()
            for direction in (DECOMPRESSION, COMPRESSION)
            if weights[direction] >= max(0.95 * (weights.total() - weights[None]), weights[None])
        }
        for stack, found in in_codecs.items():
            if not found.activity and found.codec in usual:
                self.findings[stack] = found._replace(activity=usual[found.codec], gap=None)


def _called_by(callers: tuple[Frame, ...], meaning: Meaning, is_whole: bool) -> Finding:
    """The part of a finding that says who wanted the work."""
    caller = next((f.label for f in reversed(callers) if symbols.is_caller(f)), "[unknown]")
    cause = _CAUSES[meaning.cause]
    return Finding(is_whole, cause=cause, caller=caller, reads_prefix=meaning.reads_prefix)
