"""The code path for this CPU, and the routines that depend on it."""

import functools

from replay.cyext.cpu import load, path

__all__ = ["crc32c", "load", "path"]


@functools.cache
def crc32c() -> int:
    """The address of the CRC-32C routine."""
    return int(load("crc32c").ADDRESS)
