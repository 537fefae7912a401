"""Read samples as text: perf script, folded stacks, speedscope JSON and py-spy's SVG."""

import functools
import html
import itertools
import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from replay.errors import InputError
from replay.profile.stacks import Frame, Recording, Stack, frame

_LONGEST_RECORD = 16 << 20
_LONGEST_HEADER = 2000
_LARGEST_DOCUMENT = 512 << 20
_HEADER = re.compile(
    r" *(?P<process>\S.{0,63}?) +(?P<pid>-?\d{1,10})(?:/-?\d+)? +(?:\[\d+\] +)?(?:\d+\.\d+: +)?"
    r"(?:(?P<period>\d{1,20}) +)?(?P<event>[^\s\d]\S*):(?: +(?P<rest>.*))?"
)
_PERF_FRAME = re.compile(r"\s*[0-9a-f]+ (.*?)(?:\+0x[0-9a-f]+)? \(((?:[^()]|\(deleted\))*)\)\s*")
_RECORD_END = re.compile(r"\n(?!\t)\n?")
_FOLDED = re.compile(r"(.*\S)\s(\d{1,18})(?:\.0*)?")
_SVG_FRAME = re.compile(
    r'<title>([^<]*) \([\d,]+ samples?, [^<]*</title><rect [^>]*?\by="([\d.]{1,12})"'
    r'[^>]*?fg:x="(\d{1,18})" fg:w="(\d{1,18})"'
)
_COMMAND_LINES = re.compile(r'^process \d+:".*"(;| (?=\d+$))')
_ALL = "all samples in the file"


def _batches(chunks: Iterable[str], label: str) -> Iterator[str]:
    """The text again, cut only before lines that are not indented by a tab."""
    rest = ""
    for chunk in chunks:
        text = rest + chunk
        at = text.rfind("\n", 0, -1)
        while at >= 0 and text[at + 1] == "\t":
            at = text.rfind("\n", 0, at)
        if at >= 0:
            yield text[:at]
        rest = text[at + 1 :]
        if len(rest) > _LONGEST_RECORD:
            raise InputError(f"{label}: a line or a stack is longer than {_LONGEST_RECORD} bytes")
    yield rest.rstrip("\n")


def _perf_frame(line: str) -> Frame:
    found = _PERF_FRAME.fullmatch(line[:_LONGEST_HEADER])
    if found:
        return frame(found[1], found[2])
    return frame(line.strip().partition(" ")[2].partition("+0x")[0] or "[unknown]")


def _describe_event(event: str) -> str:
    name, _, modifiers = event.partition(":")
    what = "CPU time" if re.search("clock|cycles", name) else f"{name} events"
    return f"{what} in user mode only" if "u" in modifiers and "k" not in modifiers else what


def _header(line: str) -> tuple[str, str, int, str, str] | None:
    if not (found := _HEADER.fullmatch(line[:_LONGEST_HEADER].rstrip())):
        return None
    process, pid, period, event, rest = found.groups("")
    return process, pid, int(period or 1) or 1, event, rest


def perf_script(chunks: Iterable[str], label: str, whose: str) -> Recording:
    weights: defaultdict[tuple[str, str, str, int], int] = defaultdict(int)
    counts: Counter[str] = Counter()
    header, parse = functools.lru_cache(4096)(_header), functools.cache(_perf_frame)
    # Samples differ mostly in their last address, so the lines above that are parsed once.
    paths: dict[tuple[Frame, ...], int] = {}

    @functools.cache
    def callers(lines: str) -> tuple[Frame, ...]:
        return tuple(map(parse, filter(None, lines.split("\n")[::-1])))

    @functools.cache
    def path(lines: str, leaf: Frame) -> int:
        return paths.setdefault((*callers(lines), leaf), len(paths))

    line, unreadable = 1, 0
    for batch in _batches(chunks, label):
        for record in _RECORD_END.split(batch):
            head, _, body = record.partition("\n")
            leaf, _, above = body.partition("\n")
            if fields := header(head):
                process, pid, period, event, rest = fields
                weights[event, pid, process, path(above, parse(leaf or rest))] += period
                counts[event] += 1
                if unreadable:
                    raise InputError(f"{label}: line {unreadable} is not a sample of `perf script`")
            elif head.strip() and not head.startswith(("#", "  ")):  # Comments and source lines.
                unreadable = unreadable or line + batch.split("\n").index(head)
        line += batch.count("\n") + 1
    if not counts:
        return Recording("perf", whose)
    event = max(counts, key=lambda name: (bool(re.search("clock|cycles", name)), counts[name]))
    recording = Recording("perf", f"the {_describe_event(event)} of {whose}", samples=counts[event])
    if len(counts) > 1:
        recording.notes.append(f"Of the file's {len(counts)} events, only {event} is counted.")
    if unreadable:
        recording.notes.append(f"{label} is cut short or unreadable from line {unreadable} on.")
    frames = list(paths)
    for (its_event, pid, process, number), weight in weights.items():
        if its_event == event:
            recording.weights[Stack(int(pid), process, frames[number])] += weight
    return recording


def _named_frame(name: str) -> Frame:
    """`function (file:line)` as py-spy writes it, or a bare name."""
    if process := re.match(r'process \d+(?=:")', name):
        return frame(process[0])
    symbol, opening, place = name.rpartition(" (")
    if opening and place.endswith(")") and "." in place:
        return frame(symbol, place[:-1])
    return frame(re.sub(r"_\[[kijw]\]$", "", name))


def folded(chunks: Iterable[str], label: str) -> Recording:
    recording = Recording("folded stacks", _ALL)
    parse = functools.cache(_named_frame)
    lines = itertools.chain.from_iterable(batch.split("\n") for batch in _batches(chunks, label))
    for number, line in enumerate(map(str.strip, lines), 1):
        # With --subprocesses, py-spy starts a stack with command lines, which may hold secrets.
        line = _COMMAND_LINES.sub("", line)
        if not line or line.isdecimal() or line.startswith("# "):  # py-spy has empty stacks too.
            continue
        if not (found := _FOLDED.fullmatch(line)):
            raise InputError(f"{label}: line {number} is not `frame;frame;... count`")
        recording.add(Stack(0, "", tuple(map(parse, found[1].split(";")))), int(found[2]))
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
        for profile in document["profiles"]:
            counted = profile["unit"] == "none"  # Otherwise each entry is one sample, with a time.
            for sample, weight in zip(profile["samples"], profile["weights"], strict=True):
                if not 0 <= weight < 1e18:
                    raise ValueError(f"a weight of {weight}")
                stack = Stack(0, "", tuple(frames[index] for index in sample))
                if sample:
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
    recording = Recording("py-spy", _ALL)
    root_y = next((y for _, _, y, name in boxes if name == "all"), 0)
    own: Counter[tuple[Frame, ...]] = Counter()
    open_boxes: list[tuple[int, tuple[Frame, ...]]] = []
    for x, minus_width, _, name in sorted(boxes, key=lambda b: (*b[:2], abs(b[2] - root_y))):
        while open_boxes and open_boxes[-1][0] <= x:
            open_boxes.pop()
        path = (*open_boxes[-1][1], _named_frame(name)) if open_boxes else ()
        own[path] -= minus_width
        own[path[:-1]] += minus_width if path else 0
        open_boxes.append((x - minus_width, path))
    for path, samples in (+own).items():
        if path:
            recording.add(Stack(0, "", path), samples)
    return recording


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
    if not _FOLDED.fullmatch(first) and any(map(_header, lines[:5])):
        return perf_script(everything, label, "all processes in the file")
    return folded(everything, label)
