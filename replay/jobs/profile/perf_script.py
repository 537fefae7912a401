"""Read the text that `perf script` prints, with any usual choice of fields."""

import functools
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from replay.errors import InputError
from replay.jobs.profile import lines
from replay.jobs.profile.spellings import frame, named_frame
from replay.jobs.profile.stacks import KERNEL, Frame, Recording, Sample, Stack

_LONGEST_LINE = 2000
_WHO = r" *(?P<process>\S.{0,63}?) +(?P<pid>-?\d{1,10})(?:/-?\d+)? +(?:\[\d+\] +)?"
_TIME = r"(?P<time>\d+\.\d+):"
_REST = r"(?: +(?P<rest>.*))?"
_HEADER = re.compile(
    rf"{_WHO}(?:{_TIME} +)?(?:(?P<period>\d{{1,20}}) +)?(?P<event>[^\s\d]\S*):{_REST}"
)
_HEADER_WITHOUT_EVENT = re.compile(
    rf"{_WHO}{_TIME}(?: +(?P<period>\d{{1,20}})$)?(?P<event>){_REST}"
)
_HYBRID_EVENT = re.compile(r"cpu_(?:atom|core)/([^/]+)/(\w*)")
_CPU_TIME = re.compile("clock|cycles")
_FRAME = re.compile(r"\s*([0-9a-f]+) (?:(.*?) )?\(((?:[^()]|\(deleted\))*)\)\s*")
_ADDRESS = re.compile(r"^\s*[0-9a-f]+(\s|$)")
_RECORD_END = re.compile(r"\n(?!\t)\n?")
_SOURCE_LINE = re.compile(r"(\n\t.*)\n  \S.*")
_NOT_A_SAMPLE = " PERF_RECORD_"
_INLINED = "(inlined)"


class Header(NamedTuple):
    """The line that starts a sample."""

    process: str
    pid: int
    time: str  # In seconds, or empty.
    period: int
    event: str
    rest: str  # Without call graphs, the sample's only frame.


def _frame(line: str) -> Frame:
    if found := _FRAME.fullmatch(line[:_LONGEST_LINE]):
        address, symbol, place = found.groups("")
        in_kernel = len(address) == 16 and address.startswith("ffff") and address != "f" * 16
        return frame(symbol, KERNEL if in_kernel else place)
    return named_frame(_ADDRESS.sub("", line))


def _with_a_real_leaf(body: str) -> str:
    """perf also calls a function inlined when only its name is from debug data, as memcpy's is."""
    frames = body.split("\n")
    address, last = frames[0].split()[0], 0
    while last + 1 < len(frames) and frames[last + 1].split()[:1] == [address]:
        last += 1
    frames[last] = frames[last].replace(_INLINED, "([unknown])")
    return "\n".join(frames)


def _describe_event(event: str) -> str:
    name, _, modifiers = event.partition(":")
    what = f"{name} events" if name else "samples"
    if _CPU_TIME.search(name):
        what = "CPU time"
    return f"{what} in user mode only" if "u" in modifiers and "k" not in modifiers else what


def header(line: str) -> Header | None:
    line = line[:_LONGEST_LINE].rstrip()
    found = _HEADER.fullmatch(line) or _HEADER_WITHOUT_EVENT.fullmatch(line)
    if not found or _NOT_A_SAMPLE in line:
        return None
    process, pid, time, period, event, rest = found.groups("")
    event = _HYBRID_EVENT.sub(r"\1:\2", event)
    return Header(process, int(pid), time, max(int(period or 1), 1), event, rest)


class _Samples:
    """The samples of a text, each with the number of its frames in `paths`."""

    def __init__(self, chunks: Iterable[str], label: str) -> None:
        self.paths: dict[tuple[Frame, ...], int] = {}
        self.unreadable_line = 0  # Allowed only at the end, where a file was cut.
        self._chunks, self._label = chunks, label
        self._frame = functools.cache(_frame)
        # Samples differ mostly in their last address, so the lines above that are parsed once.
        self._path = functools.lru_cache(1 << 14)(self._number_path)

    def _number_path(self, callers: str, leaf: Frame) -> int:
        outer = map(self._frame, filter(None, reversed(callers.split("\n"))))
        return self.paths.setdefault((*outer, leaf), len(self.paths))

    def __iter__(self) -> Iterator[tuple[Header, int]]:
        for line, batch in lines.batches(self._chunks, self._label):
            plain = _SOURCE_LINE.sub(r"\1", batch) if "\n  " in batch else batch
            for record in _RECORD_END.split(plain):
                first, _, body = record.partition("\n")
                if start := header(first):
                    if self.unreadable_line:
                        raise InputError(
                            f"{self._label}: line {self.unreadable_line} is not a sample of "
                            "`perf script`"
                        )
                    leaf, _, callers = body.partition("\n")
                    if leaf.endswith(_INLINED):
                        leaf, _, callers = _with_a_real_leaf(body).partition("\n")
                    yield start, self._path(callers, self._frame(leaf or start.rest))
                elif not self.unreadable_line and not _is_comment(first):
                    self.unreadable_line = line + batch.split("\n").index(first)


def _is_comment(line: str) -> bool:
    return not line.strip() or line.startswith(("#", "  ")) or _NOT_A_SAMPLE in line


def read(chunks: Iterable[str], label: str, whose: str, *, timed: bool = False) -> Recording:
    """`timed` keeps each sample in the recording's timeline, and needs `perf script --ns`."""
    samples = _Samples(chunks, label)
    weights: defaultdict[tuple[str, int, str, int], int] = defaultdict(int)
    counts: Counter[str] = Counter()
    timeline = []
    for start, path in samples:
        key = (start.event, start.pid, start.process, path)
        weights[key] += start.period
        counts[start.event] += 1
        if timed:
            timeline.append((int(start.time.replace(".", "")), key, start.period))
    if not counts:
        return Recording("perf", whose)
    event = max(counts, key=lambda name: (bool(_CPU_TIME.search(name)), counts[name]))
    recording = Recording("perf", f"the {_describe_event(event)} of {whose}", samples=counts[event])
    if len(counts) > 1:
        recording.notes.append(f"Of the file's {len(counts)} events, only {event} is counted.")
    if samples.unreadable_line:
        recording.notes.append(
            f"{label} is cut short or unreadable from line {samples.unreadable_line} on."
        )
    paths = list(samples.paths)
    stacks = {
        (its_event, pid, process, path): Stack(pid, process, paths[path])
        for its_event, pid, process, path in weights
        if its_event == event
    }
    for key, stack in stacks.items():
        recording.weights[stack] += weights[key]
    recording.timeline = [
        Sample(time, stacks[key], period) for time, key, period in timeline if key in stacks
    ]
    return recording
