"""Read a file, or a member of a tar file, whether it is compressed or not."""

import contextlib
import io
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from replay.errors import InputError
from replay.sources.packing.codecs import PLAIN, unpacked_blocks


class UnreadableError(InputError):
    """A file cannot be opened, or its packing is damaged."""


class VanishedError(UnreadableError):
    """A file was removed or recycled after it was listed, as a running server does."""

    def __init__(self, path: Path, label: str) -> None:
        super().__init__(path, label)
        self.path = path
        self._label = label

    def __str__(self) -> str:
        return f"{self._label}: was removed or recycled while it was being read"


class _Window(io.RawIOBase):
    """A range of an open file, as a file of its own."""

    def __init__(self, file: io.FileIO, start: int, size: int) -> None:
        self._file = file
        self._start = start
        self._end = start + size
        file.seek(start)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        left = max(self._end - self._file.tell(), 0)
        return self._file.readinto(memoryview(buffer)[:left]) or 0

    def seek(self, position: int, whence: int = io.SEEK_SET) -> int:
        return self._file.seek(self._start + position) - self._start


class Unpacking(io.RawIOBase):
    """Unpacked blocks as a file that can only move forward. A cut reads as the end."""

    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks = blocks
        self._rest = memoryview(b"")
        self._position = 0
        self.cut_short = False

    def _take(self, wanted: int) -> Iterator[memoryview]:
        try:
            while wanted > 0:
                self._rest = self._rest or memoryview(next(self._blocks))
                part, self._rest = self._rest[:wanted], self._rest[wanted:]
                wanted -= len(part)
                self._position += len(part)
                yield part
        except StopIteration:
            pass
        except EOFError:
            self.cut_short = True

    def readinto(self, buffer: Any) -> int:
        view, filled = memoryview(buffer), 0
        for part in self._take(len(view)):
            view[filled : filled + len(part)] = part
            filled += len(part)
        return filled

    def seek(self, position: int, whence: int = io.SEEK_SET) -> int:
        if position < self._position:
            raise OSError("a packed file cannot be read backwards")
        for _ in self._take(position - self._position):
            pass
        return self._position


@dataclass(frozen=True, slots=True)
class Source:
    path: Path
    label: str  # As the user knows it; `path` may be a tar file, or a copy that was unpacked.
    packing: str = PLAIN
    window: tuple[int, int] | None = None  # The start and size of a member of a plain tar file.
    inode: int | None = None  # If given, the file is still found after it was renamed.

    @property
    def packed(self) -> bool:
        return self.packing != PLAIN

    def packed_as(self, packing: str) -> Self:
        return replace(self, packing=packing)

    def _open_file(self) -> io.FileIO:
        try:
            return io.FileIO(self.path)
        except FileNotFoundError:
            if self.inode is not None:
                for entry in list(os.scandir(self.path.parent)):
                    if entry.inode() == self.inode:
                        return io.FileIO(entry.path)
            raise

    @contextlib.contextmanager
    def naming_errors(self) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError as error:
            raise VanishedError(self.path, self.label) from error
        except OSError as error:
            reason = error.strerror or f"its packing is damaged: {error}"
            raise UnreadableError(f"{self.label}: {reason}") from error

    def stored_size(self) -> int:
        """Its size as it lies in the file, which may be packed."""
        with self.naming_errors(), self._open_file() as file:
            return self.window[1] if self.window else os.fstat(file.fileno()).st_size

    @contextlib.contextmanager
    def descriptor(self) -> Iterator[tuple[int, int]]:
        """That of the open file, and the offset at which the stored bytes start."""
        with self.naming_errors(), self._open_file() as file:
            yield file.fileno(), self.window[0] if self.window else 0

    @contextlib.contextmanager
    def open(self) -> Iterator[io.RawIOBase]:
        """The unpacked content. Errors in reading it become UnreadableError."""
        with self.naming_errors(), self._open_file() as file:
            stored = _Window(file, *self.window) if self.window else file
            if self.packed:
                yield Unpacking(unpacked_blocks(io.BufferedReader(stored), self.packing))
            else:
                yield stored

    def blocks(self, size: int, start: int = 0, length: int | None = None) -> Iterator[memoryview]:
        """Blocks of `size` bytes, of which only the last is short. Each reuses one buffer.

        A packed file that is cut short raises EOFError after its last block.
        """
        with self.open() as reader:
            buffer = memoryview(bytearray(size if length is None else min(size, length)))
            reader.seek(start)
            while length != 0 and (count := reader.readinto(buffer[:length])):
                yield buffer[:count]
                if length is not None:
                    length -= count
                if count < len(buffer):  # What a writer adds now would not start on a page.
                    break
            if length != 0 and isinstance(reader, Unpacking) and reader.cut_short:
                raise EOFError

    def read(self, start: int, length: int) -> bytes:
        with contextlib.suppress(EOFError):
            for block in self.blocks(length, start, length):
                return bytes(block)
        return b""
