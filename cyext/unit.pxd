# The row that describes a unit. layout.pyx hands it to Python as a NumPy type.

from cpython.bytes cimport PyBytes_FromStringAndSize
from libc.stdint cimport uint8_t, uint16_t, uint32_t, uint64_t
from libc.stdlib cimport free, realloc
from libc.string cimport memcpy

cdef enum:
    PAGE_SIZE = 8192

cdef enum Kind:
    PAGE_IMAGE = 0
    INLINE_DATUM = 1
    EXTERNAL_DATUM = 2
    SLICE = 3

cdef enum Method:
    METHOD_NONE = 0
    METHOD_PGLZ = 1
    METHOD_LZ4 = 2
    METHOD_ZSTD = 3

cdef enum Mark:
    INFERRED = 1
    REBUILT = 2

cdef struct Unit:
    uint64_t offset
    uint64_t lsn
    double weight
    uint32_t stream_size
    uint32_t raw_size
    uint32_t origin
    uint32_t block
    uint16_t hole_offset
    uint16_t hole_length
    uint8_t kind
    uint8_t method
    uint8_t fork
    uint8_t marks

cdef enum:
    RMGR_HEAP2 = 9
    RMGR_HEAP = 10

# A heap record of the WAL. Its block data lies at `offset`, followed by its main data.
cdef struct HeapRecord:
    uint64_t offset
    uint64_t lsn
    uint32_t block_size
    uint32_t main_size
    uint32_t origin
    uint32_t block
    uint32_t xid
    uint16_t rmgr
    uint16_t info

ctypedef uint32_t (*CrcFunction)(uint32_t, const uint8_t *, size_t) noexcept nogil

# Bytes that grow as data arrives. Once memory runs out, `failed` stays set.
cdef struct Growing:
    uint8_t *data
    size_t size
    size_t capacity
    bint failed


cdef inline void append(Growing *target, const void *source, size_t size) noexcept nogil:
    cdef uint8_t *larger
    if target.size + size > target.capacity:
        larger = <uint8_t *>realloc(target.data, (target.size + size) * 3 // 2)
        if larger == NULL:
            target.failed = True
            return
        target.data = larger
        target.capacity = (target.size + size) * 3 // 2
    if size:
        memcpy(target.data + target.size, source, size)
        target.size += size


cdef inline bytes drain(Growing *source):
    if source.failed:
        raise MemoryError
    content = PyBytes_FromStringAndSize(<char *>source.data, source.size)
    source.size = 0
    return content


cdef inline void release(Growing *target) noexcept nogil:
    free(target.data)
