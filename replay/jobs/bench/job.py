"""What the checking and timing processes get: flat buffers in a private folder."""

import pickle
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from replay.kernels.kernel import Kernel
from replay.model.blobs import Array, Blobs, starts

IDLE = -1
PARTS_A_WORKER = 6  # The fewest that one times. Each starts that far after the one before.
UNSTEADY = "returned other sizes when timed than when checked"


def save(value: object, path: Path) -> None:
    draft = path.with_suffix(".draft")  # The parent may be looking for the final name.
    draft.write_bytes(pickle.dumps(value))
    draft.rename(path)


def load(path: Path) -> Any:
    return pickle.loads(path.read_bytes())


@dataclass(frozen=True)
class Payload:
    """Blobs end to end in a file. Size 0 stands for a unit that is stored raw, and is skipped."""

    path: Path
    sizes: Array

    @classmethod
    def write(cls, blobs: Blobs, path: Path) -> Self:
        path.write_bytes(blobs.data.data if len(blobs.data) else b"\0")
        return cls(path, blobs.sizes)

    def mapped(self) -> Blobs:
        return Blobs(np.memmap(self.path, mode="r"), starts(self.sizes), self.sizes)


@dataclass(frozen=True)
class Contestant:
    kernel: Kernel
    payload: Payload
    inverse: Kernel | None  # For a compressor, the decoder that judges it.


@dataclass(frozen=True)
class Job:
    contestants: list[Contestant]
    raw: Payload
    parts: list[slice]  # Of the units; each is like the whole.
    groups: Array  # Of each unit; ascending within a part.


class Heartbeat:
    """Shared memory that tells the parent which kernel and unit a child was at when it failed."""

    def __init__(self, folder: Path, *, create: bool = False) -> None:
        self.cells = np.memmap(folder / "heartbeat", np.int64, "w+" if create else "r+", shape=3)
        self.enter(IDLE)

    def enter(self, contestant: int) -> None:
        self.cells[:] = IDLE, contestant, self.cells[2] + 1

    @property
    def unit(self) -> int:
        return int(self.cells[0])

    @property
    def contestant(self) -> int:
        return int(self.cells[1])
