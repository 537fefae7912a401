"""Read samples as text: perf script, folded stacks, speedscope JSON and py-spy's SVG."""

import functools
import html
import itertools
import json
import math
import re
import statistics
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

from replay.errors import InputError
from replay.jobs.profile import perf_script
from replay.jobs.profile.stacks import KERNEL, LONGEST_RECORD, Frame, Recording, Stack, frame

_LARGEST_DOCUMENT = 512 << 20
_SHORTEST_PERIOD = 10_000  # Nanoseconds or cycles; far more than the count of a typical stack.
_FOLDED = re.compile(r"(.*\S)\s(\d{1,18})(?:\.0*)?")
_SVG_FRAME = re.compile(
    r'<title>([^<]*) \([\d,]+ samples?, [^<]*</title><rect [^>]*?\by="([\d.]{1,12})"'
    r'[^>]*?fg:x="(\d{1,18})" fg:w="(\d{1,18})"'
)
_COMMAND_START = re.compile(r'process \d+:"')
_AFTER_COMMANDS = re.compile(r'.*"(?:;((?:(?!process \d+:").)*\) \d+)| \d+)')
_ALL = "all samples in the file"


def _lines(chunks: Iterable[str], label: str) -> Iterator[str]:
    rest = ""
    for chunk in chunks:
        *whole, rest = (rest + chunk).split("\n")
        yield from whole
        if len(rest) > LONGEST_RECORD:
            raise InputError(f"{label}: a line or a stack is longer than {LONGEST_RECORD} bytes")
    yield rest


def _without_commands(lines: Iterable[str]) -> Iterator[str]:
    """py-spy can start a stack with command lines, which may hold secrets, and line breaks."""
    inside = False
    for line in map(str.strip, lines):
        if inside or _COMMAND_START.match(line):
            after = _AFTER_COMMANDS.fullmatch(line)
            inside = not after
            line = (after and after[1]) or ""
        yield line


def _named_frame(name: str) -> Frame:
    """`function (file:line)` as py-spy writes it, or a bare name."""
    symbol, opening, place = name.rpartition(" (")
    if opening and place.endswith(")") and "." in place:
        return frame(symbol, place[:-1])
    return frame(re.sub(r"_\[[kijw]\]$", "", name), KERNEL * name.endswith("_[k]"))


def _count_periods(recording: Recording) -> None:
    """FlameGraph's script sums periods, and an interval needs the number of samples."""
    weights = list((+recording.weights).values())
    if not weights or (typical := statistics.median_low(weights)) < _SHORTEST_PERIOD:
        return
    period = math.gcd(*weights)
    period = period if period >= _SHORTEST_PERIOD else typical
    recording.samples = max(round(sum(weights) / period), len(weights))
    recording.notes.append(
        f"The file's counts look like sums of periods, so {period:,} is taken as one sample."
    )


def folded(chunks: Iterable[str], label: str) -> Recording:
    recording = Recording("folded stacks", _ALL)
    parse = functools.cache(_named_frame)
    for number, line in enumerate(_without_commands(_lines(chunks, label)), 1):
        if not line or line.isdecimal() or line.startswith("# "):  # py-spy has empty stacks too.
            continue
        if not (found := _FOLDED.fullmatch(line)):
            raise InputError(f"{label}: line {number} is not `frame;frame;... count`")
        recording.add(Stack(0, "", tuple(map(parse, found[1].split(";")))), int(found[2]))
    _count_periods(recording)
    return recording


def _speedscope(text: str, label: str) -> Recording:
    recording = Recording("speedscope", _ALL)
    try:
        document = json.loads(text)
        frames = [
            frame(
                str(f["name"]), f"{f['file']}:{f['line']}" if f.get("line") else f.get("file") or ""
            )
            for f in document["shared"]["frames"]
        ]
        commands = {n for n, each in enumerate(frames) if _COMMAND_START.match(each.symbol)}
        for profile in document["profiles"]:
            counted = profile["unit"] == "none"  # Otherwise each entry is one sample, with a time.
            for sample, weight in zip(profile["samples"], profile["weights"], strict=True):
                if not 0 <= weight < 1e18:
                    raise ValueError(f"a weight of {weight}")
                called = (frames[index] for index in sample if index not in commands)
                if (stack := Stack(0, "", tuple(called))).frames:
                    recording.add(stack, round(weight) if counted else 1, round(weight * 1e9))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(f"{label}: not a sampled speedscope profile: {error!r}") from error
    return recording


def _flame_graph(text: str, label: str) -> Recording:
    boxes = [
        (int(x), -int(width), float(y), html.unescape(name))
        for name, y, x, width in _SVG_FRAME.findall(text)
    ]
    if not boxes:
        raise InputError(f"{label}: not a flame graph of py-spy; give folded stacks instead")
    root_y = next((y for _, _, y, name in boxes if name == "all"), 0)
    own: Counter[tuple[str, ...]] = Counter()
    open_boxes: list[tuple[int, tuple[str, ...]]] = []
    for x, minus_width, _, name in sorted(boxes, key=lambda b: (*b[:2], abs(b[2] - root_y))):
        while open_boxes and open_boxes[-1][0] <= x:
            open_boxes.pop()
        path = (*open_boxes[-1][1], name) if open_boxes else ()
        own[path] -= minus_width
        own[path[:-1]] += minus_width if path else 0
        open_boxes.append((x - minus_width, path))
    lines = (f"{';'.join(path)} {samples}\n" for path, samples in (+own).items())
    return replace(folded(lines, label), profiler="py-spy")


def any_text(chunks: Iterator[str], label: str) -> Recording:
    head = next(chunks, "")
    everything = itertools.chain([head], chunks)
    lines = [line for line in head[:65536].splitlines() if line.strip() and line[0] != "#"]
    first = lines[0].strip() if lines else ""
    if "\0" in head:
        raise InputError(
            f"{label}: not perf.data, `perf script` text, folded stacks or py-spy output"
        )
    if first.startswith(("{", "<?xml", "<svg")) and not _FOLDED.fullmatch(first):
        text = ""
        for chunk in everything:
            text += chunk
            if len(text) > _LARGEST_DOCUMENT:
                raise InputError(f"{label}: over {_LARGEST_DOCUMENT >> 20} MiB; give folded stacks")
        return (_speedscope if first[0] == "{" else _flame_graph)(text, label)
    if not _FOLDED.fullmatch(first) and any(map(perf_script.header, lines)):
        return perf_script.read(everything, label, "all processes in the file")
    return folded(everything, label)
