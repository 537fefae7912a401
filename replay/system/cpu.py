"""Pick the code path for this CPU. REPLAY_CPU forces one."""

import functools
import importlib
import os
from typing import Any

from replay.cyext import cpu
from replay.errors import ReplayError


@functools.cache
def path() -> str:
    chosen = os.environ.get("REPLAY_CPU") or cpu.paths()[0]
    if chosen not in cpu.paths():
        raise ReplayError(f"REPLAY_CPU={chosen}: this CPU runs {' and '.join(cpu.paths())}")
    return chosen


def load(module: str, on_path: str | None = None) -> Any:
    """One of the Cython modules that are built once for each path."""
    return importlib.import_module(f"replay.cyext.{module}_{on_path or path()}")


@functools.cache
def crc32c() -> int:
    """The address of the CRC-32C routine."""
    return int(load("crc32c").ADDRESS)
