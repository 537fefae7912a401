# The layout of a heap page and of its tuples.

from libc.stdint cimport uint8_t, uint32_t

from simd cimport load_u16, load_u32
from unit cimport PAGE_SIZE

cdef enum:
    PAGE_HEADER = 24
    PAGE_SIZE_AND_VERSION = 0x2004
    LINE_HOLDS_TUPLE = 1

    TUPLE_HEADER = 23
    TUPLE_INFOMASK2 = 18
    LOGGED_HEADER = 5  # infomask2, infomask and the header's length, as on the page.
    HAS_NULLS = 0x1
    HAS_VARLENA = 0x2
    HAS_POINTER = 0x4
    POINTER_SIZE = 18

# The column bytes of a tuple, less the `prefix` and `suffix` that an update left out.
cdef struct Columns:
    const uint8_t *data
    size_t size
    size_t prefix
    size_t suffix
    uint32_t count
    uint32_t infomask


cdef inline bint read_columns(
    const uint8_t *header, const uint8_t *after, size_t size, Columns *columns
) noexcept nogil:
    """`header` is at infomask2, and `after` at the `size` bytes from the null bitmap on."""
    cdef size_t skipped = header[4] - TUPLE_HEADER
    if header[4] < TUPLE_HEADER or skipped > size:
        return False
    columns[0] = Columns(
        data=after + skipped, size=size - skipped, prefix=0, suffix=0,
        count=load_u16(header) & 0x7FF, infomask=load_u16(header + 2),
    )
    return True


cdef inline int read_line(const uint8_t *page, size_t line, Columns *columns) noexcept nogil:
    """The tuple's offset; 0 if the line has none, -1 if it is malformed."""
    cdef uint32_t word = load_u32(page + PAGE_HEADER + 4 * line)
    cdef size_t offset = word & 0x7FFF, size = word >> 17
    if word >> 15 & 3 != LINE_HOLDS_TUPLE:
        return 0
    if offset < PAGE_HEADER or size < TUPLE_HEADER or offset + size > PAGE_SIZE:
        return -1
    page += offset
    if not read_columns(page + TUPLE_INFOMASK2, page + TUPLE_HEADER, size - TUPLE_HEADER, columns):
        return -1
    return offset


cdef inline size_t varlena_size(const uint8_t *datum, size_t room) noexcept nogil:
    """With its header. More than `room` if the header itself is cut."""
    if datum[0] == 1:
        return POINTER_SIZE
    if datum[0] & 1:
        return datum[0] >> 1
    return load_u32(datum) >> 2 if room >= 4 else room + 1
