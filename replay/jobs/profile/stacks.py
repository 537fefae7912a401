"""The one stack model, whatever recorded the samples."""

import contextlib
import re
import subprocess
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

Profiler = Literal["perf", "py-spy"]

KERNEL = "kernel.kallsyms"

_SOURCE_FILE = re.compile(r"\.(py|pyx|pxd)\b")


@dataclass(frozen=True, slots=True, eq=False)
class Frame:
    """Stacks share their frames and compare them by identity, which keeps long stacks cheap."""

    symbol: str  # Empty for an address without a name.
    place: str = ""  # The name of a binary or source file, without folders; maybe with a line.

    @property
    def label(self) -> str:
        if not self.symbol:
            return f"[{self.place or 'unknown'}]"
        if self.place == KERNEL:
            return f"{self.symbol}_[k]"  # As FlameGraph marks it.
        if self.place and _SOURCE_FILE.search(self.place):
            return f"{self.symbol} ({self.place})"
        return self.symbol


class Stack(NamedTuple):
    pid: int  # 0 where the format has none.
    process: str
    frames: tuple[Frame, ...]  # From the outermost caller to the leaf.
    root: str = ""  # If given, a flame graph draws it in place of the kind of process.


class Sample(NamedTuple):
    time: int  # Nanoseconds, on the clock of time.monotonic_ns().
    stack: Stack
    weight: int


@dataclass
class Recording:
    profiler: str
    denominator: str  # What the samples are samples of, in words.
    weights: Counter[Stack] = field(default_factory=Counter)
    samples: int = 0
    unwinding: str | None = None
    notes: list[str] = field(default_factory=list)
    timeline: list[Sample] = field(default_factory=list)  # Only in our own perf recordings.

    def add(self, stack: Stack, samples: int, weight: int) -> None:
        if weight:
            self.weights[stack] = self.weights.get(stack, 0) + weight
            self.samples += samples

    def replace_timeline(self, samples: Iterable[Sample]) -> None:
        """Make these samples the whole recording."""
        self.timeline, self.weights, self.samples = list(samples), Counter(), 0
        for sample in self.timeline:
            self.add(sample.stack, 1, sample.weight)

    def drop(self, is_unwanted: Callable[[Stack], bool]) -> float:
        """Leave some stacks out, and return the share of the weight that they had."""
        total = self.weights.total()
        unwanted = [stack for stack in self.weights if is_unwanted(stack)]
        if not unwanted:
            return 0.0
        share = sum(map(self.weights.pop, unwanted)) / total
        self.samples = round(self.samples * (1 - share))
        self.timeline = [sample for sample in self.timeline if sample.stack in self.weights]
        return share


class Recorder:
    """Stands for a profiler while its block runs. `recording` is there once the block has ended."""

    recording: Recording

    def __init__(self, profiler: subprocess.Popen[Any]) -> None:
        self._profiler = profiler

    def linger(self, seconds: float) -> None:
        """Wait this long, or until no process is left to record."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._profiler.wait(seconds)
