"""Give two profiles the same root, so that their difference is one tower and not two."""

import itertools
from collections import Counter
from collections.abc import Mapping

from replay.results.profile import DEEPEST_FRAME

Stacks = Mapping[str, int]

# What lies outside these differs between profilers, builds and releases, and is no real change.
_ENTRY_POINTS = ("_start", "main", "PostmasterMain", "PostgresMain")
_MOST_LABELS = 2  # Profilers put the name of a process, and of a thread, before a stack.


def _without_labels(stacks: Stacks, count: int) -> Stacks:
    cut = Counter[str]()
    for stack, samples in stacks.items():
        cut[stack.split(";", count)[-1]] += samples
    return cut


def _from_frame(stacks: Stacks, name: str) -> Stacks:
    cut = Counter[str]()
    for stack, samples in stacks.items():
        start = f";{stack};".find(f";{name};")
        cut[stack[max(start, 0) :]] += samples
    return cut


def _shares(stacks: Stacks, depth: int) -> Counter[str]:
    """The share of each frame, by its path, in millionths."""
    total, shares = sum(stacks.values()), Counter[str]()
    for stack, samples in stacks.items():
        for path in itertools.accumulate(stack.split(";")[:depth], "{};{}".format):
            shares[path] += 1_000_000 * samples // total
    return shares


def _common_area(pair: tuple[Stacks, Stacks], depth: int = DEEPEST_FRAME) -> int:
    return (_shares(pair[0], depth) & _shares(pair[1], depth)).total()


def aligned(before: Stacks, after: Stacks) -> tuple[Stacks, Stacks]:
    """Both, less the outer frames whose removal leaves them the most in common."""
    choices = [(before, after)]
    if _common_area((before, after), depth=1) < 500_000:
        choices += [
            (_without_labels(before, first), _without_labels(after, second))
            for first, second in itertools.product(range(_MOST_LABELS + 1), repeat=2)
        ]
    choices += [(_from_frame(before, name), _from_frame(after, name)) for name in _ENTRY_POINTS]
    return max(choices, key=_common_area)
