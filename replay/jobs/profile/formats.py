"""Tell the text formats of profiles apart, and read speedscope's JSON and py-spy's SVG."""

import html
import itertools
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

from replay.errors import InputError
from replay.jobs.profile import folded, perf_script
from replay.jobs.profile.spellings import frame, named_frame
from replay.jobs.profile.stacks import Frame, Recording, Stack

ALL_PROCESSES = "all processes in the file"

_LARGEST_DOCUMENT = 512 << 20
_SVG_FRAME = re.compile(
    r'<title>([^<]*) \([\d,]+ samples?, [^<]*</title><rect [^>]*?\by="([\d.]{1,12})"'
    r'[^>]*?fg:x="(\d{1,18})" fg:w="(\d{1,18})"'
)


def _speedscope_frame(name: str, file: str | None, line: int | None) -> Frame:
    if not file:
        return named_frame(name)
    return frame(name, f"{file}:{line}" if line else file)


def _speedscope(text: str, label: str) -> Recording:
    recording = Recording("speedscope", folded.ALL_SAMPLES)
    try:
        document = json.loads(text)
        frames = [
            None
            if folded.COMMAND_START.match(each["name"])  # A command line may hold secrets.
            else _speedscope_frame(each["name"], each.get("file"), each.get("line"))
            for each in document["shared"]["frames"]
        ]
        for profile in document["profiles"]:
            counted = profile["unit"] == "none"  # Otherwise each entry is one sample, with a time.
            for sample, weight in zip(profile["samples"], profile["weights"], strict=True):
                if not 0 <= weight < 1e18:
                    raise ValueError(f"a weight of {weight}")
                if called := tuple(filter(None, map(frames.__getitem__, sample))):
                    samples = round(weight) if counted else 1
                    recording.add(Stack(0, "", called), samples, round(weight * 1e9))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(f"{label}: not a sampled speedscope profile: {error!r}") from error
    return recording


def _flame_graph(text: str, label: str) -> Recording:
    boxes = [
        (int(x), int(width), float(y), html.unescape(name))
        for name, y, x, width in _SVG_FRAME.findall(text)
    ]
    if not boxes:
        raise InputError(f"{label}: not a flame graph of py-spy; give folded stacks instead")
    root_y = next((y for _, _, y, name in boxes if name == "all"), 0)
    boxes.sort(key=lambda box: (box[0], -box[1], abs(box[2] - root_y)))  # Callers come first.
    self_samples: Counter[tuple[str, ...]] = Counter()
    open_boxes: list[tuple[int, tuple[str, ...]]] = []  # Each with its right edge.
    for x, width, _, name in boxes:
        while open_boxes and open_boxes[-1][0] <= x:
            open_boxes.pop()
        path = (*open_boxes[-1][1], name) if open_boxes else ()
        self_samples[path] += width
        if path:
            self_samples[path[:-1]] -= width
        open_boxes.append((x + width, path))
    lines = (f"{';'.join(path)} {samples}\n" for path, samples in (+self_samples).items())
    return replace(folded.read(lines, label), profiler="py-spy")


def _whole_text(chunks: Iterable[str], label: str) -> str:
    text = ""
    for chunk in chunks:
        text += chunk
        if len(text) > _LARGEST_DOCUMENT:
            raise InputError(f"{label}: over {_LARGEST_DOCUMENT >> 20} MiB; give folded stacks")
    return text


def any_text(chunks: Iterator[str], label: str) -> Recording:
    head = next(chunks, "")
    if "\0" in head:
        raise InputError(
            f"{label}: not perf.data, `perf script` text, folded stacks or py-spy output"
        )
    everything = itertools.chain([head], chunks)
    lines = [line for line in head[:65536].splitlines() if line.strip() and line[0] != "#"]
    first = lines[0].strip() if lines else ""
    if lines and perf_script.header(lines[0]) and ";" not in first:
        return perf_script.read(everything, label, ALL_PROCESSES)
    if not folded.split_count(first):
        if first.startswith("{"):
            return _speedscope(_whole_text(everything, label), label)
        if first.startswith(("<?xml", "<svg")):
            return _flame_graph(_whole_text(everything, label), label)
        if any(map(perf_script.header, lines)):
            return perf_script.read(everything, label, ALL_PROCESSES)
    return folded.read(everything, label)
