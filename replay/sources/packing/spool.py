"""Unpacked copies, for the few kinds of file that cannot be read where they lie."""

import contextlib
import os
from collections.abc import Iterable
from pathlib import Path

from replay.errors import InputError
from replay.sources.packing.source import Source
from replay.system.files import scratch_folder

LARGEST_SPOOL = 32 << 30


class Spool:
    """A private folder under TMPDIR, which is made on first use and goes with `cleanup`."""

    def __init__(self, cleanup: contextlib.ExitStack) -> None:
        self._cleanup = cleanup
        self._folder: Path | None = None
        self._files = 0
        self._bytes = 0

    def check_room(self, size: int, label: str) -> None:
        if self._bytes + size > LARGEST_SPOOL:
            raise InputError(
                f"{label}: one run unpacks at most {LARGEST_SPOOL >> 30} GiB, and this is more; "
                "unpack it yourself, and give the folder or a plain tar file"
            )

    def add(self, blocks: Iterable[bytes | memoryview], label: str) -> Source:
        self._folder = self._folder or self._cleanup.enter_context(scratch_folder())
        self._files += 1
        path = self._folder / str(self._files)
        try:
            with path.open("wb") as copy:
                for block in blocks:
                    self.check_room(len(block), label)
                    self._bytes += len(block)
                    if bytes(block) == bytes(len(block)):  # Zeros become a hole.
                        copy.seek(len(block), os.SEEK_CUR)
                    else:
                        copy.write(block)
                copy.truncate()
        except OSError as error:
            raise InputError(
                f"{label}: cannot be unpacked into {self._folder.parent}: {error.strerror}; "
                "set TMPDIR to a folder with more room"
            ) from error
        return Source(path, label)
