"""Replay real PostgreSQL WAL and TOAST values through pglz and rival codecs."""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"
__all__ = ["Selection", "Trace", "read", "scan"]

if TYPE_CHECKING:
    from replay.reading import read, scan
    from replay.selection import Selection
    from replay.trace import Trace

# Loaded on first use, so that `replay --help` and `replay.pglz` do not wait for NumPy.
_HOMES = {"Selection": "selection", "Trace": "trace", "read": "reading", "scan": "reading"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'replay' has no attribute {name!r}")
    return getattr(importlib.import_module(f"replay.{_HOMES[name]}"), name)
