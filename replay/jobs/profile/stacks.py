"""The one stack model, whatever recorded the samples."""

import functools
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

KERNEL = "kernel.kallsyms"
LONGEST_RECORD = 16 << 20

_CYTHON = re.compile(r"__pyx_[a-z]+_6replay_5cyext_(\d+)(\w+)")
_ADDRESS = re.compile(r"\[unknown\]|(0x)?[0-9a-f]{8,}|\?\?")


@dataclass(frozen=True, slots=True, eq=False)
class Frame:
    """Made by `frame`, once for each name, so that long stacks hash quickly by identity."""

    symbol: str  # Empty for an address without a name.
    place: str = ""  # The name of a binary or source file, without folders; maybe with a line.

    @property
    def label(self) -> str:
        if not self.symbol:
            return f"[{self.place or 'unknown'}]"
        if self.place == KERNEL:
            return f"{self.symbol}_[k]"  # As FlameGraph marks it.
        is_source = re.search(r"\.(py|pyx|pxd)\b", self.place)
        return f"{self.symbol} ({self.place})" if is_source else self.symbol


_interned = functools.cache(Frame)


def frame(symbol: str, place: str = "") -> Frame:
    place = place.removesuffix(" (deleted)").rpartition("/")[2]
    if place == "[unknown]":
        place = ""
    if _ADDRESS.fullmatch(symbol):
        return _interned("", place.strip("[]"))
    if symbol.startswith("[") and symbol.endswith("]") and not place:  # As folded stacks have it.
        return _interned("", symbol.strip("[]"))
    if cython := _CYTHON.match(symbol):
        length = int(cython[1])
        symbol = f"{cython[2][:length]}.{re.sub(r'^_[0-9]*', '', cython[2][length:])}"
    return _interned(symbol.partition("@")[0] if "@@" in symbol else symbol, place.strip("[]"))


class Stack(NamedTuple):
    pid: int
    process: str
    frames: tuple[Frame, ...]  # From the root to the leaf.


@dataclass
class Recording:
    profiler: str
    denominator: str  # What the samples are samples of, in words.
    weights: Counter[Stack] = field(default_factory=Counter)
    samples: int = 0
    unwinding: str | None = None
    notes: list[str] = field(default_factory=list)

    def add(self, stack: Stack, samples: int, weight: int | None = None) -> None:
        self.weights[stack] += samples if weight is None else weight
        self.samples += samples

    def keep(self, test: Callable[[Stack], bool]) -> float:
        """Drop the other stacks. Returns the share of the weight that stays."""
        total = self.weights.total()
        self.weights = Counter({s: weight for s, weight in self.weights.items() if test(s)})
        share = self.weights.total() / total if total else 1
        self.samples = round(self.samples * share)
        return share
