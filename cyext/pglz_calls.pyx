"""The functions of `replay.pglz`, with no Python frame between the caller and the kernel."""

from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from libc.stdint cimport INT32_MAX, int32_t, uint8_t, uintptr_t

from pglz_format cimport (
    PGLZ_LARGEST_RATIO,
    PglzCompress,
    PglzDecompress,
    Strategy,
    always_strategy,
    default_strategy,
)

from replay.cyext import cpu
from replay.errors import CorruptStreamError

cdef enum:
    # Handing the GIL over costs more than a shorter call takes.
    DECOMPRESS_WITHOUT_GIL = 4096
    COMPRESS_WITHOUT_GIL = 256


cdef uintptr_t address_of(str module, str symbol) except 0:
    return cpu.load(module).ADDRESSES[symbol]


cdef PglzDecompress decompressor = <PglzDecompress>address_of("fast_decode", "pglz_fast_decompress")
cdef PglzCompress signed_compressor = <PglzCompress>address_of(
    "fast_encode", "pglz_fast_compress_signed"
)
cdef PglzCompress unsigned_compressor = <PglzCompress>address_of(
    "fast_encode", "pglz_fast_compress_unsigned"
)


cdef int view_bytes(object source, Py_buffer *view) except -1:
    try:
        PyObject_GetBuffer(source, view, PyBUF_SIMPLE)
    except (BufferError, ValueError):  # Strided, so it has to be gathered first.
        PyObject_GetBuffer(memoryview(source).tobytes(), view, PyBUF_SIMPLE)
    if view.len > INT32_MAX - 4:
        PyBuffer_Release(view)
        raise ValueError("pglz takes less than 2 GiB at a time")
    return 0


cdef bytes decode(object stream, Py_ssize_t wanted, bint complete):
    cdef Py_buffer view
    cdef Py_ssize_t room
    cdef int32_t written = -1
    cdef uint8_t *target
    if not 0 <= wanted <= INT32_MAX:
        raise ValueError(f"a raw size lies between 0 and {INT32_MAX}, not {wanted}")
    view_bytes(stream, &view)
    try:
        # The size may come from a damaged file: allocate no more than the stream can fill.
        room = min(wanted, view.len * PGLZ_LARGEST_RATIO)
        if room == wanted or not complete:
            raw = PyBytes_FromStringAndSize(NULL, room)
            target = <uint8_t *>PyBytes_AS_STRING(raw)
            if room < DECOMPRESS_WITHOUT_GIL:
                written = decompressor(<uint8_t *>view.buf, view.len, target, room, complete)
            else:
                with nogil:
                    written = decompressor(<uint8_t *>view.buf, view.len, target, room, complete)
        if written < 0:
            raise CorruptStreamError(
                f"a pglz stream of {view.len} bytes does not decode to {wanted} bytes"
            )
    finally:
        PyBuffer_Release(&view)
    return raw if written == room else raw[:written]


def decompress(stream, Py_ssize_t raw_size):
    """Decode a whole stream to exactly `raw_size` bytes, or raise CorruptStreamError."""
    return decode(stream, raw_size, True)


def decompress_prefix(stream, Py_ssize_t size):
    """Decode the first `size` bytes, or fewer if the stream ends first."""
    return decode(stream, size, False)


def compress(data, *, str strategy="default", bint signed_char=cpu.CHAR_IS_SIGNED):
    """The stream that PostgreSQL writes for `data`, or None where it would refuse.

    `strategy` is "default" (WAL and TOAST) or "always". `signed_char` is true for a server on x86,
    false for one on Linux ARM, and by default as on this machine.
    """
    cdef PglzCompress compressor = signed_compressor if signed_char else unsigned_compressor
    cdef Strategy chosen
    cdef Py_buffer view
    cdef uint8_t *target
    cdef int32_t written
    if strategy == "default":
        chosen = default_strategy()
    elif strategy == "always":
        chosen = always_strategy()
    else:
        raise ValueError(f"the strategies are 'default' and 'always', not {strategy!r}")
    view_bytes(data, &view)
    try:
        stream = PyBytes_FromStringAndSize(NULL, view.len + 4)
        target = <uint8_t *>PyBytes_AS_STRING(stream)
        if view.len < COMPRESS_WITHOUT_GIL:
            written = compressor(<uint8_t *>view.buf, view.len, target, &chosen)
        else:
            with nogil:
                written = compressor(<uint8_t *>view.buf, view.len, target, &chosen)
    finally:
        PyBuffer_Release(&view)
    return stream[:written] if written >= 0 else None
