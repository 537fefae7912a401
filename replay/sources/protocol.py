"""What every source of units in files has in common."""

from collections.abc import Iterator
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Protocol

from replay.cyext import loop
from replay.model.selection import ALL_LSNS
from replay.model.summary import Summary
from replay.model.units import Units
from replay.system import cpu


@dataclass(frozen=True)
class Request:
    lsns: tuple[int, int] = ALL_LSNS
    keep_bytes: bool = True  # Otherwise a source may give units without their streams.
    find_datums: bool = False  # In WAL.
    executor: Executor | None = None


class UnitSource(Protocol):
    def units(self, request: Request, summary: Summary) -> Iterator[Units]:
        """Yield the units in the LSN range, and fill in an empty `summary` with their totals."""


def add_fingerprint(units: Units, summary: Summary) -> None:
    """For units that are not from WAL, where the records' own checksums serve."""
    summary.fingerprint += loop.checksum(cpu.crc32c(), units.streams.end_to_end())
