"""Lay records out in WAL pages again, with their page images stored another way."""

cimport cython
from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t, uint64_t, uintptr_t
from libc.string cimport memset

from simd cimport load_u32, store_u32, store_u64
from unit cimport METHOD_NONE, PAGE_SIZE, CrcFunction, Growing, append, drain, release
from wal_page cimport CONTINUES_RECORD, HAS_LONG_HEADER, SHORT_HEADER
from wal_record cimport (
    IMAGE_HAS_HOLE,
    RECORD_CRC,
    RECORD_HEADER,
    RECORD_PREVIOUS,
    Block,
    Layout,
    parse_record,
)

cdef struct PageHeader:
    uint16_t magic
    uint16_t flags
    uint32_t timeline
    uint64_t address
    uint32_t owed
    uint32_t padding
    # Only the first page of a segment has the rest.
    uint64_t system_id
    uint32_t segment_size
    uint32_t page_size

cdef packed struct ImageHeader:
    uint16_t size
    uint16_t hole_offset
    uint8_t info
    uint16_t hole_length  # Only for a compressed image with a hole.

# The images that replace those of the records, in the same order.
cdef struct Images:
    const uint8_t *data
    const int64_t *sizes
    const uint8_t *methods
    size_t left


cdef inline size_t image_header_size(uint32_t info, uint32_t method) noexcept nogil:
    if method != METHOD_NONE and info & IMAGE_HAS_HOLE:
        return sizeof(ImageHeader)
    return sizeof(ImageHeader) - sizeof(uint16_t)


cdef inline uint8_t with_method(uint8_t info, uint32_t method, int major) noexcept nogil:
    """Before 15 there is one bit for "compressed"; since then, a bit for each method."""
    if major < 15:
        return info & ~0x02 | (0 if method == METHOD_NONE else 0x02)
    return info & ~0x1C | (0 if method == METHOD_NONE else 0x02 << method)


@cython.final
cdef class Writer:
    """Writes WAL from `lsn` on, as a server would: page headers, links and checksums included."""

    cdef CrcFunction crc
    cdef int major
    cdef PageHeader header
    cdef uint64_t previous
    cdef Growing record, pages
    cdef readonly uint64_t lsn

    def __init__(
        self, uintptr_t crc, int major, uint16_t magic, uint32_t timeline, uint64_t system_id,
        uint32_t segment_size, uint64_t lsn,
    ):
        self.crc = <CrcFunction>crc
        self.major = major
        self.header = PageHeader(
            magic=magic, flags=0, timeline=timeline, address=0, owed=0, padding=0,
            system_id=system_id, segment_size=segment_size, page_size=PAGE_SIZE,
        )
        self.lsn = lsn

    def __dealloc__(self):
        release(&self.record)
        release(&self.pages)

    def write(
        self, const uint8_t[::1] records, const uint8_t[::1] images, const int64_t[::1] sizes,
        const uint8_t[::1] methods,
    ):
        """The bytes that these records add to the WAL. Records and images lie end to end."""
        cdef size_t position = 0, length, total = records.shape[0]
        cdef Images replacements = Images(&images[0], &sizes[0], &methods[0], sizes.shape[0])
        with nogil:
            while position + RECORD_HEADER <= total:
                length = load_u32(&records[position])
                if not RECORD_HEADER <= length <= total - position:
                    break
                if not self.rebuild(&records[position], length, &replacements):
                    break
                self.seal()
                self.lay_out()
                position += length
        if self.record.failed:
            raise MemoryError
        if position < total or replacements.left:
            raise ValueError("the images do not fit the records")
        return drain(&self.pages)

    def switch_segment(self):
        """Move on to the next segment. Returns the number of bytes that stay zero."""
        cdef uint64_t rest = -self.lsn % self.header.segment_size
        self.lsn += rest
        return rest

    cdef bint rebuild(self, const uint8_t *old, size_t size, Images *images) noexcept nogil:
        """Put the record into `self.record`, with new image headers and new images."""
        cdef Layout layout
        cdef Block *block
        cdef ImageHeader header
        cdef const uint8_t *copied = old
        cdef const uint8_t *payload
        cdef size_t index, count = 0
        if not parse_record(old, size, self.major, &layout):
            return False
        self.record.size = 0
        for index in range(layout.block_count):
            block = &layout.blocks[index]
            if not block.image_size:
                continue
            if count == images.left:
                return False
            header = ImageHeader(
                size=images.sizes[count], hole_offset=block.hole_offset,
                info=with_method(block.image_header[4], images.methods[count], self.major),
                hole_length=block.hole_length,
            )
            append(&self.record, copied, block.image_header - copied)
            append(&self.record, &header, image_header_size(header.info, images.methods[count]))
            copied = block.image_header + image_header_size(header.info, block.method)
            count += 1
        payload = layout.payload
        for index in range(layout.block_count):
            block = &layout.blocks[index]
            if block.image_size:
                append(&self.record, copied, payload - copied)
                append(&self.record, images.data, images.sizes[0])
                copied = payload + block.image_size
                images.data += images.sizes[0]
                images.sizes += 1
                images.methods += 1
                images.left -= 1
            payload += block.image_size + block.data_size
        append(&self.record, copied, old + size - copied)
        return not self.record.failed

    cdef void seal(self) noexcept nogil:
        """Set the record's length, its link to the one before, and its checksum."""
        cdef uint8_t *record = self.record.data
        cdef uint32_t body
        store_u32(record, self.record.size)
        if self.previous:
            store_u64(record + RECORD_PREVIOUS, self.previous)
        body = self.crc(0xFFFFFFFFU, record + RECORD_HEADER, self.record.size - RECORD_HEADER)
        store_u32(record + RECORD_CRC, ~self.crc(body, record, RECORD_CRC))

    cdef void start_page(self, size_t owed) noexcept nogil:
        cdef size_t size = SHORT_HEADER
        self.header.flags = CONTINUES_RECORD if owed else 0
        self.header.address = self.lsn
        self.header.owed = owed
        if self.lsn % self.header.segment_size == 0:
            self.header.flags |= HAS_LONG_HEADER
            size = sizeof(PageHeader)
        append(&self.pages, &self.header, size)
        self.lsn += size

    cdef void lay_out(self) noexcept nogil:
        cdef uint8_t zeros[8]
        cdef size_t written = 0, part
        if self.lsn % PAGE_SIZE == 0:
            self.start_page(0)
        self.previous = self.lsn
        while written < self.record.size:
            if self.lsn % PAGE_SIZE == 0:
                self.start_page(self.record.size - written)
            part = min(self.record.size - written, PAGE_SIZE - self.lsn % PAGE_SIZE)
            append(&self.pages, self.record.data + written, part)
            written += part
            self.lsn += part
        memset(zeros, 0, sizeof(zeros))
        part = -self.lsn % sizeof(zeros)
        append(&self.pages, zeros, part)
        self.lsn += part
