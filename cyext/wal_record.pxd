# The layout of one reassembled WAL record.

from libc.stdint cimport uint8_t, uint32_t
from libc.string cimport memcpy

from simd cimport load_u16, load_u32
from unit cimport METHOD_LZ4, METHOD_NONE, METHOD_PGLZ, METHOD_ZSTD, PAGE_SIZE

cdef enum:
    RECORD_HEADER = 24
    RECORD_XID = 4
    RECORD_PREVIOUS = 8
    RECORD_INFO = 16
    RECORD_RMGR = 17
    RECORD_CRC = 20

    LAST_BLOCK_ID = 32
    ID_TOPLEVEL_XID = 252
    ID_ORIGIN = 253
    ID_LONG_MAIN_DATA = 254
    ID_SHORT_MAIN_DATA = 255

    BLOCK_HAS_IMAGE = 0x10
    BLOCK_SAME_RELATION = 0x80
    IMAGE_HAS_HOLE = 0x01

cdef struct Locator:
    uint32_t tablespace
    uint32_t database
    uint32_t file_number

cdef struct Block:
    const uint8_t *locator
    const uint8_t *image_header
    uint32_t id
    uint32_t fork
    uint32_t number
    uint32_t data_size
    uint32_t image_size  # 0 without an image
    uint32_t hole_offset
    uint32_t hole_length
    uint32_t method
    bint has_hole

cdef struct Layout:
    const uint8_t *payload
    uint32_t main_size
    uint32_t block_count
    bint has_image
    Block blocks[LAST_BLOCK_ID + 1]

cdef struct Cursor:
    const uint8_t *at
    const uint8_t *end


cdef inline const uint8_t *take(Cursor *cursor, size_t size) noexcept nogil:
    """The next `size` bytes, or NULL where the record is shorter."""
    if <size_t>(cursor.end - cursor.at) < size:
        return NULL
    cursor.at += size
    return cursor.at - size


cdef inline bint parse_image(Cursor *cursor, Block *block, int major) noexcept nogil:
    cdef const uint8_t *field = take(cursor, 5)
    cdef uint32_t info, methods
    if field == NULL:
        return False
    block.image_header = field
    block.image_size = load_u16(field)
    block.hole_offset = load_u16(field + 2)
    info = field[4]
    methods = info >> 2 & 7 if major >= 15 else info >> 1 & 1
    if methods & (methods - 1) or block.image_size == 0:
        return False
    block.method = (
        METHOD_NONE if methods == 0
        else METHOD_PGLZ if methods == 1
        else METHOD_LZ4 if methods == 2
        else METHOD_ZSTD
    )
    block.has_hole = info & IMAGE_HAS_HOLE
    block.hole_length = 0
    if not methods:
        block.hole_length = PAGE_SIZE - min(block.image_size, <uint32_t>PAGE_SIZE)
    elif block.has_hole:
        field = take(cursor, 2)
        if field == NULL:
            return False
        block.hole_length = load_u16(field)
    return True


cdef inline bint image_fits_page(const Block *block) noexcept nogil:
    if block.image_size > PAGE_SIZE:
        return False
    if not block.has_hole:
        return block.hole_offset == 0 and block.hole_length == 0
    return (
        block.hole_offset > 0
        and block.hole_length > 0
        and block.hole_offset + block.hole_length <= PAGE_SIZE
    )


cdef inline bint parse_record(
    const uint8_t *record, size_t size, int major, Layout *layout
) noexcept nogil:
    """Fill `layout` from the sub-headers. False if they do not add up to the record."""
    cdef Cursor cursor = Cursor(record + RECORD_HEADER, record + size)
    cdef const uint8_t *field
    cdef const uint8_t *locator = NULL
    cdef Block *block
    cdef size_t announced = 0
    cdef uint32_t id, flags, lowest_id = 0
    layout.main_size = layout.block_count = layout.has_image = 0
    while <size_t>(cursor.end - cursor.at) > announced:
        id = take(&cursor, 1)[0]
        if id >= ID_LONG_MAIN_DATA:
            field = take(&cursor, 1 if id == ID_SHORT_MAIN_DATA else 4)
            if field == NULL:
                return False
            layout.main_size = field[0] if id == ID_SHORT_MAIN_DATA else load_u32(field)
            announced += layout.main_size
            break
        if id >= ID_TOPLEVEL_XID:
            if take(&cursor, 2 if id == ID_ORIGIN else 4) == NULL:
                return False
            continue
        field = take(&cursor, 3)
        if field == NULL or not lowest_id <= id <= LAST_BLOCK_ID:
            return False
        lowest_id = id + 1
        block = &layout.blocks[layout.block_count]
        layout.block_count += 1
        flags = field[0]
        block.id = id
        block.fork = flags & 15
        block.data_size = load_u16(field + 1)
        block.image_size = 0
        if flags & BLOCK_HAS_IMAGE:
            layout.has_image = True
            if not parse_image(&cursor, block, major):
                return False
        if not flags & BLOCK_SAME_RELATION:
            locator = take(&cursor, sizeof(Locator))
        field = take(&cursor, 4)
        if field == NULL or locator == NULL:
            return False
        block.locator = locator
        memcpy(&block.number, field, 4)
        announced += block.image_size + block.data_size
    layout.payload = cursor.at
    return <size_t>(cursor.end - cursor.at) == announced
