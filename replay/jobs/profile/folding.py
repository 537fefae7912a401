"""A recording as folded stacks, whole and as far as a flame graph can show them."""

import bisect
import itertools
from collections import Counter
from collections.abc import Iterator, Mapping

from replay.jobs.profile.analysis import Analysis
from replay.results.profile import DEEPEST_FRAME, FETCHING, NARROWEST_FRAME

_MOST_FRAMES = 6000
_NARROW_ROOTS = "[stacks too narrow to draw]"


def _one_name(text: str) -> str:
    return text.replace(";", ":").replace("\n", " ")


def _scaled(weights: dict[str, int], samples: int) -> dict[str, int]:
    """Whole numbers that add up to `samples`, rounded so that the errors do not add up."""
    total = sum(weights.values())
    if total == samples:
        return weights
    scaled, running, given = {}, 0, 0
    for stack in sorted(weights):
        running += weights[stack]
        if due := round(running * samples / total) - given:
            scaled[stack] = due
            given += due
    return scaled


def fold(analysis: Analysis) -> tuple[dict[str, int], dict[str, str]]:
    """Samples by folded stack, and the activity of each frame that is a codec's or a fetch."""
    labels = {frame: _one_name(frame.label) for frame in analysis.frames}
    codec_frames = {frame for frame, meaning in analysis.meanings.items() if meaning.codec}
    marks = {
        labels[f]: FETCHING for f, meaning in analysis.meanings.items() if meaning.reads_chunks
    }
    weights: dict[str, int] = {}
    for stack, weight in analysis.recording.weights.items():
        names = list(map(labels.__getitem__, stack.frames))
        finding = analysis.finding(stack)
        if finding.codec and finding.activity:
            for index, frame in enumerate(stack.frames):
                if frame in codec_frames:
                    if not frame.symbol:  # One library serves both directions, so tell them apart.
                        names[index] = _one_name(f"[{frame.place} {finding.activity}]")
                    marks[names[index]] = finding.activity
        if stack.root or stack.process:
            names.insert(0, _one_name(stack.root or analysis.process_kind(stack)))
        line = ";".join(names)
        weights[line] = weights.get(line, 0) + weight
    return _scaled(weights, analysis.recording.samples), marks


def _wide_frames(stacks: Mapping[str, int]) -> Iterator[tuple[str, int]]:
    """The path and samples of each frame that is wide enough to draw.

    Once sorted, the stacks beneath a frame lie side by side, so no tree of all frames is built.
    """
    paths = sorted(f"{stack};" for stack in stacks)
    before = [0, *itertools.accumulate(stacks[path[:-1]] for path in paths)]
    fewest = before[-1] * NARROWEST_FRAME
    pending = [("", 0, len(paths), 0)]
    while pending:
        parent, start, end, depth = pending.pop()
        if paths[start] == parent:
            start += 1
        while start < end:
            path = paths[start][: paths[start].index(";", len(parent))]
            stop = bisect.bisect_left(paths, f"{path}<", start, end)  # "<" follows ";".
            if before[stop] - before[start] >= fewest:
                yield path, before[stop] - before[start]
                if depth + 1 < DEEPEST_FRAME:
                    pending.append((f"{path};", start, stop, depth + 1))
            start = stop


def visible(stacks: Mapping[str, int]) -> dict[str, int]:
    """The stacks, each cut where its frames get too narrow to draw."""
    # Of frames with equal samples the outer come first, so a frame is kept only with its callers.
    widest = sorted(_wide_frames(stacks), key=lambda frame: (-frame[1], len(frame[0])))
    kept = Counter({_NARROW_ROOTS: sum(stacks.values())})
    for path, samples in widest[:_MOST_FRAMES]:
        kept[path] += samples
        parent, has_parent, _ = path.rpartition(";")
        kept[parent if has_parent else _NARROW_ROOTS] -= samples
    return dict(sorted((+kept).items()))
