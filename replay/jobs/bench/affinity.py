"""The list of CPUs that workers are pinned to."""

import os
import re

from replay.errors import ReplayError


def _is_usable(part: str, allowed: set[int]) -> bool:
    found = re.fullmatch(r"([0-9]{1,6})(?:-([0-9]{1,6}))?", part.strip())
    if not found:
        return False
    first, last = int(found[1]), int(found[2] or found[1])
    return first <= last and allowed.issuperset(range(first, last + 1))


def check_affinity(cpus: str | None) -> None:
    allowed = os.sched_getaffinity(0)
    if cpus and not all(_is_usable(part, allowed) for part in cpus.split(",")):
        usable = ",".join(map(str, sorted(allowed)))
        raise ReplayError(f"--affinity {cpus}: give a list such as 0 or 2-3, out of {usable}")
