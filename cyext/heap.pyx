"""Search heap tuples, without a catalog, for compressed datums, TOAST chunks and their pointers."""

from libc.stdint cimport uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcmp, memcpy, memset

from heap_tuple cimport (
    HAS_POINTER,
    HAS_VARLENA,
    LOGGED_HEADER,
    PAGE_HEADER,
    PAGE_SIZE_AND_VERSION,
    POINTER_SIZE,
    Columns,
    read_columns,
    read_line,
)
from pglz_format cimport PGLZ_LARGEST_RATIO
from simd cimport load_u16, load_u32
from unit cimport (
    METHOD_LZ4,
    METHOD_PGLZ,
    PAGE_SIZE,
    RMGR_HEAP,
    Growing,
    HeapRecord,
    Unit,
    append,
    drain,
    release,
)
from wal_record cimport Cursor, take

cpdef enum:
    SIZE_BITS = 0x3FFFFFFF  # Of the word that has a datum's size and its method.
    CHUNK_SIZE = 1996
    # A datum pays 8 bytes of header, and must save more than the 2 that padding may cost.
    DATUM_OVERHEAD = 8 + 2

cdef enum:
    LZ4_LARGEST_RATIO = 255

    HEAP_INSERT = 0x00
    HEAP_UPDATE = 0x20
    HEAP_HOT_UPDATE = 0x40
    HEAP2_MULTI_INSERT = 0x50
    PAGE_STARTS_EMPTY = 0x80
    UPDATE_HAS_PREFIX = 0x20
    UPDATE_HAS_SUFFIX = 0x40

cpdef enum PartKind:
    CANDIDATE  # Looks like a compressed inline datum; only decoding it can tell.
    CUT_CANDIDATE  # The same, but an update logged only its start.
    CHUNK
    POINTER

# A datum, a chunk of one or a pointer to one, and the place where it was found.
cdef struct DatumPart:
    uint64_t offset
    uint64_t lsn
    uint32_t size
    uint32_t raw_size
    uint32_t origin
    uint32_t block
    uint32_t xmin
    uint32_t value_id
    uint32_t sequence
    uint16_t line
    uint16_t position
    uint32_t kind
    uint32_t method

cdef struct Search:
    Growing parts
    const uint8_t *buffer
    DatumPart place  # The tuple at hand.

cdef uint8_t ZERO_PAGE[PAGE_SIZE]
cdef DatumPart blank_part


def part_row():
    """A buffer of one row, from which NumPy takes the names, types and places of the fields."""
    return <DatumPart[:1]>&blank_part


cdef inline bint could_be_compressed(uint32_t info, uint64_t stream_size) noexcept nogil:
    cdef uint64_t raw_size = info & SIZE_BITS
    if stream_size + DATUM_OVERHEAD >= raw_size:
        return False
    if info >> 30 == 0:
        return stream_size < raw_size * 75 // 100 and raw_size <= stream_size * PGLZ_LARGEST_RATIO
    return info >> 30 == 1 and raw_size <= stream_size * LZ4_LARGEST_RATIO


def plausible(uint32_t info, uint64_t stream_size):
    """Whether a server would keep a stream of this size under this size-and-method word."""
    return could_be_compressed(info, stream_size)


cdef inline bint is_chunk(Columns *columns) noexcept nogil:
    return (
        columns.count == 3
        and columns.infomask & 7 == HAS_VARLENA
        and columns.prefix + columns.suffix == 0
        and 12 < columns.size <= 12 + CHUNK_SIZE
        and load_u32(columns.data + 8) == (columns.size - 8) << 2
        and load_u32(columns.data + 4) <= SIZE_BITS // CHUNK_SIZE
    )


cdef inline void add_part(
    Search *search, DatumPart *part, PartKind kind, const uint8_t *at, size_t size, uint32_t info
) noexcept nogil:
    part.kind = kind
    part.offset = at - search.buffer
    part.size = size
    part.method = METHOD_LZ4 if info >> 30 else METHOD_PGLZ
    append(&search.parts, part, sizeof(DatumPart))


cdef void search_tuple(Search *search, Columns *columns, bint may_be_chunk) noexcept nogil:
    cdef const uint8_t *data = columns.data
    cdef DatumPart part = search.place
    cdef size_t at = -columns.prefix & 3, size
    cdef uint32_t word, info
    if may_be_chunk and is_chunk(columns):
        part.value_id = load_u32(data)
        part.sequence = load_u32(data + 4)
        add_part(search, &part, CHUNK, data + 12, columns.size - 12, 0)
        return
    if not columns.infomask & HAS_VARLENA:
        return
    while at + 8 <= columns.size:
        word = load_u32(data + at)
        size = word >> 2
        if word & 3 == 2 and 8 < size <= columns.size + columns.suffix - at:
            info = load_u32(data + at + 4)
            if could_be_compressed(info, size - 8):
                part.raw_size = info & SIZE_BITS
                part.position = <uint16_t>(columns.prefix + at)
                add_part(
                    search, &part, CANDIDATE if at + size <= columns.size else CUT_CANDIDATE,
                    data + at + 8, size - 8, info,
                )
        at += 4
    if not columns.infomask & HAS_POINTER or columns.size < POINTER_SIZE:
        return
    for at in range(columns.size - POINTER_SIZE + 1):
        if data[at] == 1 and data[at + 1] == POINTER_SIZE:
            part.raw_size = load_u32(data + at + 2) - 4
            info = load_u32(data + at + 6)
            part.value_id = load_u32(data + at + 10)
            if info >> 30 <= 1 and 0 < info & SIZE_BITS <= part.raw_size <= SIZE_BITS:
                add_part(search, &part, POINTER, data + at, info & SIZE_BITS, info)


cdef bint search_page(Search *search, const uint8_t *page) noexcept nogil:
    """False unless this is a sound heap page or an empty one."""
    cdef size_t lower = load_u16(page + 12), line, lines, used = 0
    cdef bint all_chunks = True
    cdef Columns columns
    cdef int offset
    if load_u16(page + 18) != PAGE_SIZE_AND_VERSION or load_u16(page + 16) != PAGE_SIZE:
        return memcmp(page, ZERO_PAGE, PAGE_SIZE) == 0
    if not PAGE_HEADER <= lower <= load_u16(page + 14) <= PAGE_SIZE:
        return False
    lines = (lower - PAGE_HEADER) // 4
    for line in range(lines):
        offset = read_line(page, line, &columns)
        if offset < 0:
            return False
        if offset:
            used += columns.size
            all_chunks = all_chunks and is_chunk(&columns)
    if used > PAGE_SIZE:
        return False
    for line in range(lines):
        offset = read_line(page, line, &columns)
        if offset > 0:
            search.place.line = <uint16_t>(line + 1)
            search.place.xmin = load_u32(page + offset)
            search_tuple(search, &columns, all_chunks)
    return True


cdef void search_logged_tuple(
    Search *search, Cursor *data, size_t size, size_t prefix, size_t suffix
) noexcept nogil:
    cdef const uint8_t *header = take(data, LOGGED_HEADER + size)
    cdef Columns columns
    if header != NULL and read_columns(header, header + LOGGED_HEADER, size, &columns):
        columns.prefix = prefix
        columns.suffix = suffix
        search_tuple(search, &columns, True)


cdef inline size_t take_u16(Cursor *data) noexcept nogil:
    cdef const uint8_t *field = take(data, 2)
    return load_u16(field) if field != NULL else 0


cdef void search_record(Search *search, const HeapRecord *record) noexcept nogil:
    cdef const uint8_t *start = search.buffer + record.offset
    cdef const uint8_t *main = start + record.block_size
    cdef Cursor data = Cursor(start, main)
    cdef uint32_t operation = record.info & 0x70, index
    cdef size_t prefix = 0, suffix = 0
    if record.rmgr != RMGR_HEAP:
        if operation != HEAP2_MULTI_INSERT or record.main_size < 4:
            return
        for index in range(load_u16(main + 2)):
            if record.info & PAGE_STARTS_EMPTY:
                search.place.line = <uint16_t>(index + 1)
            elif 6 + 2 * index <= record.main_size:
                search.place.line = load_u16(main + 4 + 2 * index)
            take(&data, (data.at - start) & 1)
            if data.end - data.at < 2 + LOGGED_HEADER:
                return
            search_logged_tuple(search, &data, take_u16(&data), 0, 0)
        return
    if operation == HEAP_INSERT and record.main_size >= 3:
        search.place.line = load_u16(main)
    elif operation in (HEAP_UPDATE, HEAP_HOT_UPDATE) and record.main_size >= 14:
        search.place.line = load_u16(main + 12)
        prefix = take_u16(&data) if main[7] & UPDATE_HAS_PREFIX else 0
        suffix = take_u16(&data) if main[7] & UPDATE_HAS_SUFFIX else 0
    else:
        return
    if data.end - data.at >= LOGGED_HEADER:
        search_logged_tuple(search, &data, data.end - data.at - LOGGED_HEADER, prefix, suffix)


cdef inline void start_search(Search *search, const uint8_t *buffer) noexcept nogil:
    memset(search, 0, sizeof(Search))
    search.buffer = buffer


cdef bytes finish_search(Search *search):
    try:
        return drain(&search.parts)
    finally:
        release(&search.parts)


def search_pages(const uint8_t[::1] pages, const Unit[::1] places):
    """The parts, and the index of the first page that is no sound heap page, or None."""
    cdef Search search
    cdef Py_ssize_t index, unsound = -1
    if pages.shape[0] < places.shape[0] * PAGE_SIZE:
        raise ValueError("each place needs a page")
    start_search(&search, &pages[0])
    with nogil:
        for index in range(places.shape[0]):
            search.place.lsn = places[index].lsn
            search.place.origin = places[index].origin
            search.place.block = places[index].block
            if not search_page(&search, &pages[index * PAGE_SIZE]) and unsound < 0:
                unsound = index
    return finish_search(&search), unsound if unsound >= 0 else None


def search_records(const uint8_t[::1] payload, const uint8_t[::1] records):
    """The parts in the new tuples of the heap records that a Walker listed."""
    cdef Search search
    cdef HeapRecord record
    cdef size_t index
    start_search(&search, &payload[0])
    with nogil:
        for index in range(records.shape[0] // sizeof(HeapRecord)):
            memcpy(&record, &records[index * sizeof(HeapRecord)], sizeof(HeapRecord))
            if record.offset + record.block_size + record.main_size > <size_t>payload.shape[0]:
                break
            search.place.lsn = record.lsn
            search.place.origin = record.origin
            search.place.block = record.block
            search.place.xmin = record.xid
            search_record(&search, &record)
    return finish_search(&search)
