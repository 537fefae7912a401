"""What the checking and timing processes get from their parent: files in a private folder."""

import pickle
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from replay.kernels.kernel import Kernel
from replay.model.blobs import Array, Blobs, starts

IDLE = -1
UNSTEADY = "returned other sizes when timed than when checked"


def save(value: object, path: Path) -> None:
    draft = path.with_suffix(".draft")  # The parent may be looking for the final name.
    draft.write_bytes(pickle.dumps(value))
    draft.rename(path)


def load(path: Path) -> Any:
    return pickle.loads(path.read_bytes())


@dataclass(frozen=True)
class Payload:
    """Blobs end to end in a file. Size 0 stands for a unit that the codec refused."""

    path: Path
    sizes: Array

    @classmethod
    def write(cls, batches: Iterable[Blobs], path: Path) -> Self:
        """The blobs of each batch must lie end to end."""
        sizes = []
        with path.open("wb") as file:
            for batch in batches:
                file.write(batch.data.data)
                sizes.append(batch.sizes)
        return cls(path, np.concatenate(sizes))

    def read(self, span: slice, into: Array | None = None) -> Blobs:
        """Read, not mapped, so that a process holds only the units that it works on."""
        sizes = self.sizes[span]
        data = np.empty(sizes.sum(), np.uint8) if into is None else into
        with self.path.open("rb") as file:
            file.seek(self.sizes[: span.start].sum())
            file.readinto(data[: sizes.sum()].data)
        return Blobs(data, starts(sizes), sizes)


@dataclass(frozen=True)
class Contestant:
    kernel: Kernel
    payload: Payload
    inverse: Kernel | None  # For a compressor, the decoder that judges it.


@dataclass(frozen=True)
class Contest:
    contestants: list[Contestant]
    raw: Payload
    parts: list[slice]  # Of the units; each is like the whole.
    groups: Array  # Of each unit; ascending within a part.


@dataclass(frozen=True)
class Checked:
    """What the checking process hands back for one contestant."""

    returned: Array | None = None  # By the kernel, for each unit.
    fault: str | None = None
    call: int = IDLE  # At which the fault showed.
    unloadable: bool = False


@dataclass(frozen=True)
class WorkerTimes:
    """What one timing process hands back: its warm-ups and then its values."""

    seconds: Array  # By value, kernel and group.
    raw_bytes: Array  # By value and group.
    disturbed: bool  # Other work competed for the machine.


class Heartbeat:
    """Shared memory that tells the parent which kernel and call a child was at when it failed."""

    _CALL, _CALLS_BEFORE, _CONTESTANT, _BEATS = range(4)  # `guarded.check` writes the first.

    def __init__(self, folder: Path, *, create: bool = False) -> None:
        self.cells = np.memmap(folder / "heartbeat", np.int64, "w+" if create else "r+", shape=4)
        self.enter(IDLE)

    def enter(self, contestant: int, calls_before: int = 0) -> None:
        self.cells[:] = IDLE, calls_before, contestant, self.cells[self._BEATS] + 1

    @property
    def call(self) -> int:
        in_batch = int(self.cells[self._CALL])
        return IDLE if in_batch == IDLE else in_batch + int(self.cells[self._CALLS_BEFORE])

    @property
    def contestant(self) -> int:
        return int(self.cells[self._CONTESTANT])
