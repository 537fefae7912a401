"""Make perf forget a process's mappings when the process calls exec.

perf keeps them. If the old libc lay below the new one, no stack unwinds out of libc, and memmove
loses its caller. A fork record that is marked as an exec gives a process fresh mappings, so a
copy of the file gets one before each exec.
"""

import io
import struct
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MAGIC = b"PERFILE2"

_RECORD = struct.Struct("<IHH")  # Type, flags, size.
_MMAP, _COMM, _FORK, _MMAP2 = 1, 3, 7, 10
_TRACING_DATA, _AUXTRACE, _COMPRESSED, _COMPRESSED2 = 66, 71, 81, 83
_EXEC = 1 << 13  # The same flag on a record of a new name and on one of a fork.
_PIPE_HEADER_SIZE = 16
# The header's size, then the offsets and sizes of the events and the records, then a feature mask.
_HEADER = struct.Struct("<8xQ8xQQQQ16x32s")
_RECORDS_SIZE_AT = 48
_SECTION = struct.Struct("<QQ")


class _UnknownLayoutError(Exception):
    """perf is left to judge such a file as it is."""


@dataclass(frozen=True)
class _Layout:
    records_start: int
    records_end: int | None  # None in what `perf record -o -` writes.
    features: int = 0  # Their table of sections follows the records.

    @classmethod
    def of(cls, file: BinaryIO) -> "_Layout":
        size, events_start, _, start, length, mask = _HEADER.unpack(file.read(_HEADER.size))
        if size == _PIPE_HEADER_SIZE:
            return cls(size, None)
        if not events_start < start <= start + length <= file.seek(0, io.SEEK_END):
            raise _UnknownLayoutError
        return cls(start, start + length, int.from_bytes(mask).bit_count())


def _stored_records(file: BinaryIO, layout: _Layout) -> Iterator[bytes]:
    file.seek(layout.records_start)
    while file.tell() != layout.records_end and (head := file.read(_RECORD.size)):
        kind, _, size = _RECORD.unpack(head)
        if size < _RECORD.size or kind == _AUXTRACE:
            raise _UnknownLayoutError
        record = head + file.read(size - _RECORD.size)
        if kind == _TRACING_DATA:  # Its payload follows it, and is not part of its size.
            record += file.read(struct.unpack_from("<I", record, _RECORD.size)[0])
        yield record


def _records(file: BinaryIO, layout: _Layout) -> Iterator[bytes]:
    """With those of `perf record -z` unpacked. They form one stream, cut at any byte."""
    unpacker, unpacked = zstd.ZstdDecompressor(), bytearray()
    for record in _stored_records(file, layout):
        kind = _RECORD.unpack_from(record)[0]
        if kind == _COMPRESSED:
            unpacked += unpacker.decompress(record[8:])
        elif kind == _COMPRESSED2:
            unpacked += unpacker.decompress(
                record[16 : 16 + int.from_bytes(record[8:16], "little")]
            )
        else:
            yield record
        while len(unpacked) >= _RECORD.size:
            size = _RECORD.unpack_from(unpacked)[2]
            if size < _RECORD.size:
                raise _UnknownLayoutError
            if size > len(unpacked):
                break
            yield bytes(unpacked[:size])
            del unpacked[:size]


def _is_exec(record: bytes) -> bool:
    kind, flags, _ = _RECORD.unpack_from(record)
    return bool(kind == _COMM and flags & _EXEC)


def _has_stale_mappings(records: Iterator[bytes]) -> bool:
    """Records are only roughly in order, so a fork may come after the exec that it led to."""
    mapped, forked, executed = set[bytes](), set[bytes](), set[bytes]()
    for record in records:
        kind, pid = _RECORD.unpack_from(record)[0], record[8:12]
        if kind in (_MMAP, _MMAP2):
            mapped.add(pid)
        elif kind == _FORK and pid == record[16:20]:  # A new process, not a new thread.
            forked.add(pid)
        elif _is_exec(record):
            if pid in mapped or pid in executed:
                return True
            executed.add(pid)
    return not forked.isdisjoint(executed)


def _fork_for(exec_record: bytes) -> bytes:
    """A process that is its own parent, at the same moment as its exec."""
    pid, tid = struct.unpack_from("<II", exec_record, _RECORD.size)
    name_end = exec_record.index(0, 16) // 8 * 8 + 8
    body = struct.pack("<IIIIQ", pid, pid, tid, tid, 0) + exec_record[name_end:]
    return _RECORD.pack(_FORK, _EXEC, _RECORD.size + len(body)) + body


def _write_mended(file: BinaryIO, layout: _Layout, copy: BinaryIO) -> None:
    file.seek(0)
    copy.write(file.read(layout.records_start))
    for record in _records(file, layout):
        if _is_exec(record):
            copy.write(_fork_for(record))
        copy.write(record)
    if layout.records_end is None:
        return
    records_end = copy.tell()
    for offset, size in _SECTION.iter_unpack(file.read(layout.features * _SECTION.size)):
        copy.write(_SECTION.pack(offset + records_end - layout.records_end, size))
    copy.writelines(iter(lambda: file.read(1 << 20), b""))
    copy.seek(_RECORDS_SIZE_AT)
    copy.write(struct.pack("<Q", records_end - layout.records_start))


def without_stale_mappings(data: Path, folder: Path) -> Path:
    """`data` itself, which is only read, or if it needs mending a copy in `folder`."""
    mended = folder / "mended"
    with data.open("rb") as file:
        try:
            layout = _Layout.of(file)
            if not _has_stale_mappings(_records(file, layout)):
                return data
            with mended.open("wb") as copy:
                _write_mended(file, layout, copy)
        except (_UnknownLayoutError, struct.error, zstd.ZstdError, EOFError, ValueError):
            return data  # Samples that then lose their callers count as unseen.
    return mended
