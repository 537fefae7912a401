"""The share of compression and decompression in a recording."""

import functools
import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from replay.jobs.profile import symbols
from replay.jobs.profile.stacks import Frame, Recording, Stack
from replay.jobs.profile.symbols import COMPRESSION, DECOMPRESSION, Codec
from replay.system.files import Json

FEWEST_SAMPLES = 100
_MOST_UNNAMED = 0.05
_MOST_UNDIRECTED = 0.005
_TOP = 15
_Z = 1.959964


def wilson(share: float, samples: int) -> list[float]:
    """The 95% interval of a proportion."""
    spread = _Z**2 / samples
    middle = (share + spread / 2) / (1 + spread)
    half = math.sqrt(max(spread * share * (1 - share), 0) + spread**2 / 4) / (1 + spread)
    return [min(max(middle - half, 0), share), max(min(middle + half, 1), share)]


class Meaning(NamedTuple):
    """Of one frame. Worked out once for each distinct frame, since stacks repeat them."""

    codec: Codec | None
    direction: str | None
    cause: int
    process_kind: int
    is_root: bool


def _numbering(patterns: Mapping[str, str], end: str) -> Callable[[str], int]:
    """From a symbol to the number of the first pattern that it matches, or one past the last."""
    either = "|".join(f"(?P<_{n}>(?:{p}){end})" for n, p in enumerate(patterns.values()))
    match = re.compile(either).match
    return lambda name: int(str(found.lastgroup)[1:]) if (found := match(name)) else len(patterns)


_cause = _numbering(symbols.CAUSES, "")
_process_kind = _numbering(symbols.PROCESS_KINDS, "$")


@dataclass
class Hit:
    """A stack that is inside a codec."""

    codec: str
    direction: str | None
    is_self: bool
    cause: str
    caller: str


class Analysis:
    def __init__(self, recording: Recording, known: Mapping[str, Codec] = {}) -> None:
        """`known` has the libraries that hold nothing but one kernel, by file name."""
        self.recording = recording
        self._known = known
        self._meaning = functools.cache(self._work_out)
        self.total = sum(recording.weights.values())
        self.hits: dict[Stack, Hit] = {}
        self._whole = 0
        kinds: dict[int, int] = {}
        for stack, weight in recording.weights.items():
            codecs, directions, causes, process_kinds, roots = zip(
                *map(self._meaning, stack.frames), strict=True
            )
            self._whole += weight * any(roots)
            kinds[stack.pid] = min(min(process_kinds), kinds.get(stack.pid, process_kinds[0]))
            if hit := self._hit(stack.frames, codecs, directions, min(causes)):
                self.hits[stack] = hit
        self._kinds = kinds
        self._settle_directions()

    def _work_out(self, frame: Frame) -> Meaning:
        return Meaning(
            self._known.get(frame.place) or symbols.codec_of(frame),
            symbols.direction_of(frame.symbol),
            _cause(frame.symbol),
            _process_kind(frame.symbol),
            bool(symbols.ROOTS.fullmatch(frame.symbol)),
        )

    def _hit(
        self,
        frames: tuple[Frame, ...],
        codecs: tuple[Codec | None, ...],
        directions: tuple[str | None, ...],
        cause: int,
    ) -> Hit | None:
        codec = next(filter(None, codecs), None)
        at = codecs.index(codec) if codec else len(frames) - 1
        if not codec and (at == 0 or not (codec := symbols.lost_codec(*frames[-2:]))):
            return None
        inner = (other.direction for other in codecs[at:] if other)
        direction = next(filter(None, (codec.direction, *inner, *reversed(directions[:at]))), None)
        leaf = len(frames) - 1
        while leaf > at and symbols.is_inlined(frames[leaf]):
            leaf -= 1
        callers = (
            f.label
            for f in reversed(frames[:at])
            if f.symbol and not symbols.PLUMBING.match(f.symbol)
        )
        name = [*symbols.CAUSES, "other"][cause]
        return Hit(codec.name, direction, bool(codecs[leaf]), name, next(callers, "[unknown]"))

    def _settle_directions(self) -> None:
        """A stack that broke off inside a library follows the others, if most agree."""
        seen: defaultdict[str, Counter[str | None]] = defaultdict(Counter)
        for stack, hit in self.hits.items():
            seen[hit.codec][hit.direction] += self.recording.weights[stack]
        usual = {
            codec: way
            for codec, weights in seen.items()
            for way in (DECOMPRESSION, COMPRESSION)
            if weights[way] >= max(0.95 * (weights.total() - weights[None]), weights[None])
        }
        for hit in self.hits.values():
            hit.direction = hit.direction or usual.get(hit.codec)

    def process_kind(self, stack: Stack) -> str:
        """Without process ids, as in folded stacks, each stack has to speak for itself."""
        kind = self._kinds[stack.pid]
        if not stack.pid:
            kind = min(self._meaning(frame).process_kind for frame in stack.frames)
        return [*symbols.PROCESS_KINDS, stack.process or "all"][kind]

    def _share(self, test: Callable[[Hit], bool]) -> float:
        weights = self.recording.weights
        return sum(weights[stack] for stack, hit in self.hits.items() if test(hit)) / self.total

    @functools.cached_property
    def _unnamed(self) -> float:
        weights = self.recording.weights
        named = any(
            s.frames[-1].symbol and s.frames[-1].place in ("postgres", "postmaster")
            for s in weights
        )
        hidden = sum(
            weight
            for stack, weight in weights.items()
            if stack not in self.hits and symbols.could_hide_a_codec(stack.frames[-1], named)
        )
        return hidden / self.total

    def _doubt(self) -> tuple[str | None, float]:
        """Why the shares may be wrong, and how much of the profile may be missing from them."""
        undirected = self._share(lambda hit: hit.direction is None)
        reasons, unseen = [], 0.0
        if self.recording.samples < FEWEST_SAMPLES:
            reasons.append(f"there are only {self.recording.samples} samples")
        for share, most, where in (
            (self._unnamed, _MOST_UNNAMED, "in code without symbols"),
            (undirected, _MOST_UNDIRECTED, "in a codec library, in an unknown direction"),
        ):
            if share > most:
                reasons.append(f"{share:.0%} of the samples are {where}")
                unseen += share
        return ", and ".join(reasons) or None, unseen

    def _direction(self, direction: str, doubt: str | None, unseen: float) -> Json:
        def shares(codec: str | None) -> Json:
            def counts(hit: Hit) -> bool:
                return hit.direction == direction and codec in (None, hit.codec)

            share = self._share(counts)
            low, high = wilson(share, self.recording.samples)
            return {
                "share": share,
                "interval": [low, min(high + unseen, 1)],
                "self_share": self._share(lambda hit: counts(hit) and hit.is_self),
            }

        codecs = sorted({hit.codec for hit in self.hits.values() if hit.direction == direction})
        found = shares(None)
        if doubt and found["share"] <= unseen / 10:  # Seeing next to none proves nothing then.
            return dict.fromkeys([*found, "ceiling"]) | {"by_codec": {}}
        ceiling = 1 / (1 - found["share"]) if found["share"] < 1 and not unseen else None
        return found | {"ceiling": ceiling, "by_codec": {codec: shares(codec) for codec in codecs}}

    def _tables(self) -> Json:
        leaves: Counter[Frame] = Counter()
        callers: Counter[tuple[str, str, str, str]] = Counter()
        processes: defaultdict[str, Counter[str | None]] = defaultdict(Counter)
        for stack, weight in self.recording.weights.items():
            hit = self.hits.get(stack)
            leaves[stack.frames[-1]] += weight
            processes[self.process_kind(stack)][hit.direction if hit else None] += weight
            if hit and hit.direction:
                callers[hit.direction, hit.codec, hit.cause, hit.caller] += weight
        names = ("direction", "codec", "cause", "caller")
        return {
            "callers": [
                dict(zip(names, key, strict=True)) | {"share": weight / self.total}
                for key, weight in callers.most_common()
            ],
            "top_symbols": [
                {
                    "symbol": leaf.symbol or "[unknown]",
                    "object": leaf.place,
                    "self_share": weight / self.total,
                }
                for leaf, weight in leaves.most_common(_TOP)
            ],
            "by_process": [
                {"process": kind, "share": inside.total() / self.total}
                | {way: inside[way] / inside.total() for way in (DECOMPRESSION, COMPRESSION)}
                for kind, inside in sorted(processes.items(), key=lambda item: -item[1].total())
            ],
        }

    def summary(self) -> Json:
        recording = self.recording
        doubt, unseen = self._doubt()
        whole = self._whole / self.total
        notes = list(recording.notes)
        if doubt:
            notes.append(f"A share may be too low or unknown: {doubt}.")
        if whole < 0.5:
            doubted = (
                "callers may be missing; the others are deeper than the copy that perf takes"
                if "dwarf" in (recording.unwinding or "")
                else "inclusive shares and callers may be too low; record with `--call-graph dwarf`"
            )
            notes.append(f"Only {whole:.0%} of the stacks are whole, so {doubted}.")
        fields = {
            "profiler": recording.profiler,
            "unwinding": recording.unwinding,
            "samples": recording.samples,
            "denominator": recording.denominator,
            "whole_stacks": whole,
            "doubt": doubt,
            "unseen_share": unseen,
            **{way: self._direction(way, doubt, unseen) for way in (DECOMPRESSION, COMPRESSION)},
            **self._tables(),
            "notes": notes,
        }
        for way in (DECOMPRESSION, COMPRESSION):
            for row in fields["by_process"] if fields[way]["share"] is None else ():
                row[way] = None
        return fields

    def folded(self) -> tuple[dict[str, float], dict[str, str]]:
        """Samples by folded stack, and the direction of each frame that is a codec's."""
        label = functools.cache(lambda frame: frame.label.replace(";", ":").replace("\n", " "))
        stacks: Counter[str] = Counter()
        marks = {}
        for stack, weight in self.recording.weights.items():
            labels = list(map(label, stack.frames))
            if (hit := self.hits.get(stack)) and hit.direction:
                for index, frame in enumerate(stack.frames):
                    if self._meaning(frame).codec:
                        # One library serves both directions, so its unnamed code is told apart.
                        if not frame.symbol:
                            labels[index] = f"[{frame.place} {hit.direction}]"
                        marks[labels[index]] = hit.direction
            if stack.process:
                labels.insert(0, self.process_kind(stack).replace(";", ":"))
            stacks[";".join(labels)] += weight
        scale = self.recording.samples / self.total
        return {stack: weight * scale for stack, weight in stacks.items()}, marks
