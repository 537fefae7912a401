"""The members of a tar file, in one pass."""

import io
import tarfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from replay.errors import InputError
from replay.model.text import valid_text
from replay.sources.packing.source import Source, Unpacking

_BLOCK = 1 << 20
_END_OF_ANY_FILE = 2**63


@dataclass(frozen=True)
class Member:
    path: PurePosixPath
    label: str
    size: int
    in_place: Source | None  # Where it can be read without being unpacked.
    blocks: Iterator[bytes]  # Otherwise its content, until the next member is asked for.


class _Watched(io.RawIOBase):
    """Shows why tarfile stopped. It takes a cut or a bad header for the end of the archive."""

    def __init__(self, reader: io.RawIOBase) -> None:
        self._reader = reader
        self._position = 0
        self.last_read = b""
        self.came_to_the_end = False

    def read(self, size: int = -1) -> bytes:
        self.last_read = self._reader.read(size) or b""
        self._position += len(self.last_read)
        self.came_to_the_end |= len(self.last_read) < size
        return self.last_read

    def seek(self, position: int, whence: int = io.SEEK_SET) -> int:
        self._position = self._reader.seek(position)
        return self._position

    def tell(self) -> int:
        return self._position


def _content(
    source: Source, watched: _Watched, archive: tarfile.TarFile, entry: tarfile.TarInfo
) -> Iterator[bytes]:
    file = archive.extractfile(entry)
    assert isinstance(file, io.BufferedReader)
    try:
        with source.naming_errors():
            while block := file.read1(_BLOCK):
                yield block
    except tarfile.ReadError:  # The file is cut, and tarfile has dropped what it last read.
        if not entry.issparse():
            yield watched.last_read


def _in_place(source: Source, entry: tarfile.TarInfo, label: str) -> Source | None:
    if source.packed or entry.issparse():
        return None
    start = source.window[0] if source.window else 0
    size = max(min(entry.size, source.stored_size() - entry.offset_data), 0)
    return replace(source, label=label, window=(start + entry.offset_data, size))


def members(source: Source) -> Iterator[Member]:
    """The regular files. A tar file that is cut short raises EOFError after the last."""
    with source.open() as reader:
        watched = _Watched(reader)
        try:
            with tarfile.TarFile(fileobj=watched) as archive:
                while entry := archive.next():
                    if entry.size < 0:  # tarfile would step back, and go round for ever.
                        raise ValueError("a member has a negative size")
                    if entry.isreg():
                        name = valid_text(entry.name)
                        label = f"{source.label}:{name}"
                        in_place = _in_place(source, entry, label)
                        blocks = _content(source, watched, archive, entry)
                        yield Member(PurePosixPath(name), label, entry.size, in_place, blocks)
        except (tarfile.TarError, ValueError, OverflowError) as error:
            if not watched.came_to_the_end:
                raise InputError(f"{source.label}: the tar file is damaged: {error}") from error
        if watched.came_to_the_end:
            raise EOFError
        if any(watched.last_read):
            place = watched.tell() - tarfile.BLOCKSIZE
            raise InputError(f"{source.label}: damaged at byte {place}: a bad tar header")
        if isinstance(reader, Unpacking):  # Its checksum comes last.
            reader.seek(_END_OF_ANY_FILE)
