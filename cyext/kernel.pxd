# A kernel is a C function and the convention by which it is called.

from libc.stdint cimport int32_t, int64_t, intptr_t, uint8_t, uint64_t, uintptr_t
from libc.string cimport memcpy

from convention cimport Convention
from pglz_format cimport PglzCompress, PglzDecompress, Strategy, default_strategy

ctypedef int (*Lz4)(const uint8_t *, uint8_t *, int, int) noexcept nogil
ctypedef int (*Lz4WithLevel)(const uint8_t *, uint8_t *, int, int, int) noexcept nogil
ctypedef size_t (*Zstd)(uint8_t *, size_t, const uint8_t *, size_t) noexcept nogil
ctypedef size_t (*ZstdWithLevel)(uint8_t *, size_t, const uint8_t *, size_t, int) noexcept nogil
ctypedef int (*Snappy)(const uint8_t *, size_t, uint8_t *, size_t *) noexcept nogil

cdef struct Kernel:
    uintptr_t address
    int convention
    intptr_t option  # A level, or the address of a pglz strategy.

# One call: `size` bytes at offset `source` go to at most `capacity` bytes at offset `target`.
cdef struct Call:
    uint64_t source
    uint64_t target
    int32_t size
    int32_t capacity


cdef inline Kernel unpack_kernel(entry) except *:
    return Kernel(entry[0], entry[1], entry[2])


cdef inline int64_t call_kernel(
    const Kernel *kernel, const uint8_t *source, int32_t size, uint8_t *target, int32_t capacity
) noexcept nogil:
    """The bytes written; negative, or zero from lz4, for a failure or a refusal."""
    cdef Strategy strategy
    cdef size_t written = capacity
    if kernel.convention in (Convention.PGLZ_DECOMPRESS, Convention.PGLZ_DECOMPRESS_PREFIXES):
        return (<PglzDecompress>kernel.address)(source, size, target, capacity, True)
    if kernel.convention == Convention.PGLZ_COMPRESS:
        strategy = default_strategy()
        return (<PglzCompress>kernel.address)(
            source, size, target, <Strategy *>kernel.option if kernel.option else &strategy
        )
    if kernel.convention == Convention.LZ4:
        return (<Lz4>kernel.address)(source, target, size, capacity)
    if kernel.convention == Convention.LZ4_WITH_LEVEL:
        return (<Lz4WithLevel>kernel.address)(source, target, size, capacity, <int>kernel.option)
    if kernel.convention == Convention.ZSTD:
        return <int64_t>(<Zstd>kernel.address)(target, capacity, source, size)
    if kernel.convention == Convention.ZSTD_WITH_LEVEL:
        return <int64_t>(<ZstdWithLevel>kernel.address)(
            target, capacity, source, size, <int>kernel.option
        )
    if kernel.convention == Convention.SNAPPY:
        if (<Snappy>kernel.address)(source, size, target, &written):
            return -1
        return written
    if size > capacity:
        return -1
    memcpy(target, source, size)
    return size
