# The layout of a WAL page, and a search in pages for WAL that lies past a bad spot.

from libc.stdint cimport uint8_t, uint32_t, uint64_t

from simd cimport load_u16, load_u32, load_u64
from unit cimport PAGE_SIZE, CrcFunction, Growing, append
from wal_record cimport RECORD_CRC, RECORD_HEADER, RECORD_PREVIOUS

cdef enum:
    PAGE_FLAGS = 2
    PAGE_TIMELINE = 4
    PAGE_ADDRESS = 8
    PAGE_OWED = 16
    SHORT_HEADER = 24
    LONG_HEADER = 40

    CONTINUES_RECORD = 1
    HAS_LONG_HEADER = 2
    OVERWRITES_RECORD_UP_TO_18 = 8
    OVERWRITES_RECORD_SINCE_19 = 4

cdef struct LaterSearch:
    const uint8_t *pages
    size_t size
    uint64_t lsn  # Of the first of the pages.
    uint32_t magic
    CrcFunction crc
    uint64_t last_read  # Or the start of the piece, if no record was read.
    Growing *assembly


cdef inline size_t aligned(size_t position) noexcept nogil:
    return (position + 7) & ~<size_t>7


cdef inline size_t header_size(const uint8_t *page) noexcept nogil:
    return LONG_HEADER if load_u16(page + PAGE_FLAGS) & HAS_LONG_HEADER else SHORT_HEADER


cdef inline bint crc_matches(CrcFunction crc, const uint8_t *record, size_t size) noexcept nogil:
    cdef uint32_t body = crc(0xFFFFFFFFU, record + RECORD_HEADER, size - RECORD_HEADER)
    return ~crc(body, record, RECORD_CRC) == load_u32(record + RECORD_CRC)


cdef inline bint holds_later_record(LaterSearch *search, size_t position) noexcept nogil:
    cdef const uint8_t *pages = search.pages
    cdef Growing *record = search.assembly
    cdef size_t length = load_u32(pages + position), part
    cdef uint64_t lsn = search.lsn + position
    if not RECORD_HEADER <= length <= search.size - position or lsn <= search.last_read:
        return False
    record.size = 0
    while True:
        part = min(length - record.size, PAGE_SIZE - position % PAGE_SIZE)
        if position + part > search.size:
            return False
        append(record, pages + position, part)
        position += part
        if record.failed:
            return False
        if record.size == length:
            break
        if position + LONG_HEADER > search.size:
            return False
        if load_u32(pages + position + PAGE_OWED) != length - record.size:
            return False
        position += header_size(pages + position)
    # A recycled file holds old records with sound checksums, but they point further back.
    if not search.last_read <= load_u64(record.data + RECORD_PREVIOUS) < lsn:
        return False
    return crc_matches(search.crc, record.data, length)


cdef inline uint64_t find_later_wal(LaterSearch *search) noexcept nogil:
    """The LSN of a whole record that follows the last one read, or of a page from further on."""
    cdef size_t page = 0, position
    cdef uint64_t address
    while page + LONG_HEADER <= search.size:
        address = load_u64(search.pages + page + PAGE_ADDRESS)
        if load_u16(search.pages + page) == search.magic and address >= search.lsn + page:
            if address > search.lsn + page and address % PAGE_SIZE == 0:
                return address
            position = page + header_size(search.pages + page)
            while position + 8 <= min(page + PAGE_SIZE, search.size):
                if holds_later_record(search, position):
                    return search.lsn + position
                position += 8
        page += PAGE_SIZE
    return 0
