"""Read the text that `perf script` prints, with any usual choice of fields."""

import functools
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from replay.errors import InputError
from replay.jobs.profile.stacks import KERNEL, LONGEST_RECORD, Frame, Recording, Stack, frame

_LONGEST_LINE = 2000
_WHO = r" *(?P<process>\S.{0,63}?) +(?P<pid>-?\d{1,10})(?:/-?\d+)? +(?:\[\d+\] +)?"
_REST = r"(?: +(?P<rest>.*))?"
_HEADER = re.compile(
    rf"{_WHO}(?:\d+\.\d+: +)?(?:(?P<period>\d{{1,20}}) +)?(?P<event>[^\s\d]\S*):{_REST}"
)
_HEADER_WITHOUT_EVENT = re.compile(
    rf"{_WHO}\d+\.\d+:(?: +(?P<period>\d{{1,20}})$)?(?P<event>){_REST}"
)
_HYBRID_EVENT = re.compile(r"cpu_(?:atom|core)/([^/]+)/(\w*)")
_FRAME = re.compile(r"\s*([0-9a-f]+) (.*?)(?:\+0x[0-9a-f]+)? \(((?:[^()]|\(deleted\))*)\)\s*")
_RECORD_END = re.compile(r"\n(?!\t)\n?")
_SOURCE_LINE = re.compile(r"(\n\t.*)\n  \S.*")
_NOT_A_SAMPLE = " PERF_RECORD_"
_INLINED = "(inlined)"


def _batches(chunks: Iterable[str], label: str) -> Iterator[str]:
    """The text again, cut only between samples."""
    rest = ""
    for chunk in chunks:
        text = rest + chunk
        # A sample with a call graph ends in a blank line.
        at = text.rfind("\n\n") + 1 if "\n\t" in text else text.rfind("\n", 0, -1)
        if at > 0:
            yield text[:at]
        rest = text[at + 1 :] if at > 0 else text
        if len(rest) > LONGEST_RECORD:
            raise InputError(f"{label}: a line or a stack is longer than {LONGEST_RECORD} bytes")
    yield rest.rstrip("\n")


def _frame(line: str) -> Frame:
    if found := _FRAME.fullmatch(line[:_LONGEST_LINE]):
        in_kernel = len(found[1]) == 16 and found[1].startswith("ffff")
        return frame(found[2], KERNEL if in_kernel else found[3])
    return frame(line.strip().partition(" ")[2].partition("+0x")[0] or "[unknown]")


def _with_a_real_leaf(body: str) -> str:
    """perf also calls a function inlined when only its name is from debug data, as memcpy's is."""
    lines = body.split("\n")
    address, last = lines[0].split()[0], 0
    while last + 1 < len(lines) and lines[last + 1].split()[:1] == [address]:
        last += 1
    lines[last] = lines[last].replace(_INLINED, "([unknown])")
    return "\n".join(lines)


def _describe_event(event: str) -> str:
    name, _, modifiers = event.partition(":")
    what = (
        "CPU time" if re.search("clock|cycles", name) else f"{name} events" if name else "samples"
    )
    return f"{what} in user mode only" if "u" in modifiers and "k" not in modifiers else what


def header(line: str) -> tuple[str, str, int, str, str] | None:
    """The process, its id, the period, the event and the rest, if this line starts a sample."""
    line = line[:_LONGEST_LINE].rstrip()
    found = _HEADER.fullmatch(line) or _HEADER_WITHOUT_EVENT.fullmatch(line)
    if not found or _NOT_A_SAMPLE in line:
        return None
    process, pid, period, event, rest = found.groups("")
    return process, pid, int(period or 1) or 1, _HYBRID_EVENT.sub(r"\1:\2", event), rest


def read(chunks: Iterable[str], label: str, whose: str) -> Recording:
    weights: defaultdict[tuple[str, str, str, int], int] = defaultdict(int)
    counts: Counter[str] = Counter()
    start, parse = functools.lru_cache(4096)(header), functools.cache(_frame)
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
        plain = _SOURCE_LINE.sub(r"\1", batch) if "\n  " in batch else batch
        for record in _RECORD_END.split(plain):
            head, _, body = record.partition("\n")
            leaf, _, above = body.partition("\n")
            if leaf.endswith(_INLINED):
                leaf, _, above = _with_a_real_leaf(body).partition("\n")
            if fields := start(head):
                process, pid, period, event, rest = fields
                weights[event, pid, process, path(above, parse(leaf or rest))] += period
                counts[event] += 1
                if unreadable:
                    raise InputError(f"{label}: line {unreadable} is not a sample of `perf script`")
            elif head.strip() and not head.startswith(("#", "  ")) and _NOT_A_SAMPLE not in head:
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
