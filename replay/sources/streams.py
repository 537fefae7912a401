"""Read a file, compressed or not, and the members of a tar file."""

import contextlib
import ctypes
import gzip
import io
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from replay.errors import InputError, UnavailableError

_GZIP_MAGIC = b"\x1f\x8b"


def load_libarchive() -> Any:
    try:
        import libarchive
    except (OSError, AttributeError, TypeError) as error:
        raise UnavailableError(
            "compressed and tar files need libarchive; install the package libarchive13"
        ) from error
    return libarchive


@contextlib.contextmanager
def _archive(file: io.BufferedReader, format_name: str) -> Iterator[Any]:
    """A stream that is cut short raises EOFError, and a corrupt one OSError."""
    libarchive = load_libarchive()
    try:
        with libarchive.fd_reader(file.fileno(), format_name) as archive:
            yield archive
    except libarchive.ArchiveError as error:
        message = error.msg or "cannot be unpacked"
        raise (EOFError if "truncated" in message.lower() else OSError)(message) from error


def _entry_blocks(archive: Any) -> Iterator[bytes]:
    # Block by block as libarchive makes them: its copying reader drops data before an error.
    ffi = load_libarchive().ffi
    data, size, offset = ctypes.c_void_p(), ctypes.c_size_t(), ctypes.c_longlong()
    written = 0
    while True:
        status = ffi.read_data_block(archive._pointer, *map(ctypes.byref, (data, size, offset)))
        while written < offset.value:  # A hole in a sparse member.
            hole = min(offset.value - written, 1 << 20)
            written += hole
            yield bytes(hole)
        if status == ffi.ARCHIVE_EOF:
            return
        written += size.value
        yield ctypes.string_at(data, size.value)


def _unpacked_blocks(file: io.BufferedReader, is_gzip: bool) -> Iterator[bytes]:
    if is_gzip:  # libarchive skips gzip's checksum, and loses the end of an unfinished file.
        with gzip.open(file) as unpacked:
            yield from iter(lambda: unpacked.read1(1 << 18), b"")
    else:
        with _archive(file, "raw") as archive:
            for _ in archive:
                yield from _entry_blocks(archive)


class _BlockReader(io.RawIOBase):
    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks = blocks
        self._rest = memoryview(b"")
        self.cut_short = False

    def readinto(self, buffer: Any) -> int:
        view, filled = memoryview(buffer), 0
        try:
            while filled < len(view):
                self._rest = self._rest or memoryview(next(self._blocks))
                part = self._rest[: len(view) - filled]
                view[filled : filled + len(part)] = part
                filled += len(part)
                self._rest = self._rest[len(part) :]
        except StopIteration:
            pass
        except EOFError:
            self.cut_short = True
        return filled


@dataclass(frozen=True, slots=True)
class Source:
    path: Path
    label: str  # As the user knows it; `path` may be a copy that was unpacked.
    packed: bool = False

    @contextlib.contextmanager
    def _file(self) -> Iterator[io.BufferedReader]:
        try:
            with self.path.open("rb") as file:
                yield file
        except (OSError, zlib.error) as error:
            reason = getattr(error, "strerror", None) or f"its packing is damaged: {error}"
            raise InputError(f"{self.label}: {reason}") from error

    def blocks(self, size: int, start: int = 0, length: int | None = None) -> Iterator[memoryview]:
        """Blocks of `size` bytes, of which only the last is short. Each reuses one buffer.

        A packed file that is cut short raises EOFError after its last block.
        """
        with self._file() as file:
            reader: io.BufferedReader | _BlockReader = file
            buffer = memoryview(bytearray(size if length is None else min(size, length)))
            if self.packed:
                is_gzip = file.raw.read(2) == _GZIP_MAGIC
                file.raw.seek(0, io.SEEK_SET)
                reader = _BlockReader(_unpacked_blocks(file, is_gzip))
                while start and (skipped := reader.readinto(buffer[:start])):
                    start -= skipped
            else:
                file.seek(start)
            while length != 0 and (count := reader.readinto(buffer[:length])):
                yield buffer[:count]
                length = length and length - count
            if length != 0 and isinstance(reader, _BlockReader) and reader.cut_short:
                raise EOFError

    def read(self, start: int, length: int) -> bytes:
        with contextlib.suppress(EOFError):
            for block in self.blocks(length, start, length):
                return bytes(block)
        return b""

    def members(self) -> Iterator[tuple[str, Iterator[bytes]]]:
        """The regular files of a tar file. One that is cut short raises EOFError."""
        with self._file() as file, _archive(file, "tar") as archive:
            for entry in archive:
                if entry.isreg and not entry.islnk:
                    yield str(entry.pathname), _entry_blocks(archive)
