"""BPF maps, rings and programs. The kernel frees each of them when its descriptor closes."""

import contextlib
import ctypes
import mmap
import os
import struct
from enum import IntEnum

import numpy as np

from replay.model.blobs import Array

_BPF_SYSCALL = 321
_CREATE_MAP, _LOOK_UP, _LOAD_PROGRAM = 0, 1, 5
_PROBE_PROGRAM = 2
_LICENCE = b"Dual MIT/GPL"  # The kernel lets only such programs read a process's memory.
_STILL_WRITTEN = 1 << 31

_libc = ctypes.CDLL(None, use_errno=True)


class MapType(IntEnum):
    HASH = 1
    ARRAY = 2
    LEAST_RECENTLY_USED = 9
    RING = 27


def syscall(number: int, *arguments: int | bytes) -> int:
    words = [ctypes.c_long(word) if isinstance(word, int) else word for word in arguments]
    result: int = _libc.syscall(ctypes.c_long(number), *words)
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def _bpf(command: int, attributes: bytes) -> int:
    return syscall(_BPF_SYSCALL, command, attributes, len(attributes))


def create_map(
    cleanup: contextlib.ExitStack, kind: MapType, key_size: int, value_size: int, entries: int
) -> int:
    descriptor = _bpf(_CREATE_MAP, struct.pack("4I", kind, key_size, value_size, entries))
    cleanup.callback(os.close, descriptor)
    return descriptor


def look_up(table: int, number: int, value_size: int) -> bytes:
    """In a map whose keys have 32 bits."""
    key, value = ctypes.c_uint32(number), ctypes.create_string_buffer(value_size)
    _bpf(_LOOK_UP, struct.pack("IQQ", table, ctypes.addressof(key), ctypes.addressof(value)))
    return value.raw


def load_program(cleanup: contextlib.ExitStack, code: bytes) -> int:
    instructions, licence = ctypes.create_string_buffer(code), ctypes.create_string_buffer(_LICENCE)
    addresses = ctypes.addressof(instructions), ctypes.addressof(licence)
    descriptor = _bpf(
        _LOAD_PROGRAM, struct.pack("IIQQ", _PROBE_PROGRAM, len(code) // 8, *addresses)
    )
    cleanup.callback(os.close, descriptor)
    return descriptor


class Ring:
    """A ring buffer of records of one type, whose size is a multiple of 8."""

    def __init__(self, cleanup: contextlib.ExitStack, record: np.dtype[np.void], size: int) -> None:
        self.descriptor = create_map(cleanup, MapType.RING, 0, 0, size)
        self._size = size
        self._entry = np.dtype([("length", "<u4"), ("reserved", "<u4"), ("record", record)])
        page = mmap.PAGESIZE
        self._ours = cleanup.enter_context(mmap.mmap(self.descriptor, page))
        # The kernel's position, and then the data twice, so that no record wraps around.
        self._kernels = cleanup.enter_context(
            mmap.mmap(self.descriptor, page + 2 * size, prot=mmap.PROT_READ, offset=page)
        )

    def drain(self) -> Array:
        # Typed views read and write each position in one step, as the kernel expects.
        with memoryview(self._ours).cast("Q") as ours, memoryview(self._kernels).cast("Q") as its:
            start = mmap.PAGESIZE + ours[0] % self._size
            end = start + its[0] - ours[0]
            lengths = np.frombuffer(self._kernels[start:end], self._entry)["length"]
            unfinished = np.flatnonzero(lengths & _STILL_WRITTEN)
            count = int(unfinished[0]) if len(unfinished) else len(lengths)
            # Copied again, because a record may have been finished while the first copy was made.
            finished = self._kernels[start : start + count * self._entry.itemsize]
            ours[0] += len(finished)
        return np.ascontiguousarray(np.frombuffer(finished, self._entry)["record"])
