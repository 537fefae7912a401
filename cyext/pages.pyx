"""Whole data pages: restore them from page images, and take one datum out of a known row."""

from libc.stdint cimport uint8_t, uint32_t
from libc.string cimport memcpy, memset

from heap_tuple cimport HAS_NULLS, PAGE_HEADER, TUPLE_HEADER, Columns, read_line, varlena_size
from simd cimport load_u16, load_u32
from unit cimport PAGE_SIZE, Unit


def datum_in_page(bytes page, size_t line, uint32_t xmin, lengths, alignments):
    """The last of the described columns of one row, with its header.

    None if it is null, or if the page does not hold this very row, as when a file lags the server.
    `lengths` has -1 for a column of variable width, and `alignments` are in bytes.
    """
    cdef const uint8_t *data = page
    cdef const uint8_t *nulls
    cdef Columns columns
    cdef size_t index, start = 0, end = 0, alignment
    cdef Py_ssize_t length
    cdef int offset
    if len(page) != PAGE_SIZE or not 0 < line <= PAGE_SIZE:
        return None
    if not PAGE_HEADER + 4 * line <= load_u16(data + 12) <= PAGE_SIZE:
        return None
    offset = read_line(data, line - 1, &columns)
    if offset <= 0 or load_u32(data + offset) != xmin or columns.count < len(lengths):
        return None
    nulls = data + offset + TUPLE_HEADER
    if columns.infomask & HAS_NULLS and nulls + (columns.count + 7) // 8 > columns.data:
        return None
    for index, (length, alignment) in enumerate(zip(lengths, alignments)):
        start = end
        if columns.infomask & HAS_NULLS and not nulls[index // 8] >> index % 8 & 1:
            continue
        # A datum with a one-byte header is not aligned, and padding is always zero.
        if length != -1 or (start < columns.size and columns.data[start] == 0):
            start = (start + alignment - 1) & ~(alignment - 1)
        if start >= columns.size or length < -1:
            return None
        if length == -1:
            length = varlena_size(columns.data + start, columns.size - start)
        end = start + length
        if end > columns.size:
            return None
    return columns.data[start:end] if start < end else None


def restore_pages(const uint8_t[::1] raw, const Unit[::1] images, uint8_t[::1] pages):
    """Put the holes back into decompressed images, which lie end to end in `raw`."""
    cdef Py_ssize_t index
    cdef size_t at = 0, before, hole
    cdef uint8_t *page
    if pages.shape[0] < images.shape[0] * PAGE_SIZE:
        raise ValueError("each image needs a page")
    with nogil:
        for index in range(images.shape[0]):
            before = images[index].hole_offset
            hole = images[index].hole_length
            if before + hole > PAGE_SIZE or at + PAGE_SIZE - hole > <size_t>raw.shape[0]:
                raise ValueError("an image does not fit its page")
            page = &pages[index * PAGE_SIZE]
            memcpy(page, &raw[at], before)
            memset(page + before, 0, hole)
            memcpy(page + before + hole, &raw[at + before], PAGE_SIZE - before - hole)
            at += PAGE_SIZE - hole
