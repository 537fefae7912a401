"""Read folded stacks: lines of `frame;frame;... count`."""

import functools
import math
import re
import statistics
from collections.abc import Iterable, Iterator

from replay.errors import InputError
from replay.jobs.profile import lines
from replay.jobs.profile.spellings import named_frame
from replay.jobs.profile.stacks import Recording, Stack

ALL_SAMPLES = "all samples in the file"
COMMAND_START = re.compile(r'process \d+:"')

_SHORTEST_PERIOD = 10_000  # Nanoseconds or cycles; far more than the count of a typical stack.
_COUNT = re.compile(r"(\d{1,18})(?:\.0*)?", re.ASCII)
_NUMBERED_NAME = re.compile(r"(?i)(thread|process|worker|line|\+)$")
_AFTER_COMMANDS = re.compile(r'.*"(?:;((?:(?!process \d+:").)*\) \d+)| \d+)')


def split_count(line: str) -> tuple[str, int] | None:
    """The text before the number that ends a line, and that number."""
    words = line.rsplit(None, 1)
    if len(words) == 2 and (count := _COUNT.fullmatch(words[1])):
        return words[0], int(count[1])
    return None


def _has_a_count(stack: str) -> bool:
    counted = stack[-1].isdigit() and split_count(stack)
    return bool(counted and not _NUMBERED_NAME.search(counted[0][-10:]))


def _stack_lines(chunks: Iterable[str], label: str) -> Iterator[tuple[int, str]]:
    """py-spy can start a stack with command lines, which may hold secrets and line breaks."""
    in_command = False
    for first, batch in lines.batches(chunks, label):
        for number, line in enumerate(map(str.strip, batch.split("\n")), first):
            if in_command or COMMAND_START.match(line):
                after = _AFTER_COMMANDS.fullmatch(line)
                in_command = not after
                if after and after[1]:
                    yield number, after[1]
            elif line and not line.isdecimal() and not line.startswith("# "):
                yield number, line  # A count alone is how py-spy writes an empty stack.


def _count_periods(recording: Recording) -> None:
    """FlameGraph's script sums periods, and an interval needs the number of samples."""
    weights = list(recording.weights.values())
    typical = statistics.median_low(weights or [0])
    if typical < _SHORTEST_PERIOD:
        return
    period = math.gcd(*weights)
    if period < _SHORTEST_PERIOD:
        period = typical
    recording.samples = max(round(sum(weights) / period), len(weights))
    recording.notes.append(
        f"The file's counts look like sums of periods, so {period:,} is taken as one sample."
    )


def read(chunks: Iterable[str], label: str) -> Recording:
    recording = Recording("folded stacks", ALL_SAMPLES)
    frame_of = functools.cache(named_frame)
    for number, line in _stack_lines(chunks, label):
        if not (counted := split_count(line)):
            raise InputError(f"{label}: line {number} is not `frame;frame;... count`")
        stack, count = counted
        if _has_a_count(stack):
            raise InputError(
                f"{label}: line {number} has two counts, so the file compares two profiles; "
                "give one of them to --from, and the other to --against"
            )
        recording.add(Stack(0, "", tuple(map(frame_of, stack.split(";")))), count, count)
    _count_periods(recording)
    return recording
