"""Walk WAL pages: reassemble records, check them, and list their page images."""

cimport cython
from cpython.exc cimport PyErr_SetFromErrno
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t, uintptr_t
from libc.stdlib cimport free
from libc.string cimport memcpy
from posix.stdlib cimport posix_memalign
from posix.types cimport off_t
from posix.unistd cimport pread

from simd cimport load_u16, load_u32, load_u64, seldom
from unit cimport (
    PAGE_IMAGE,
    PAGE_SIZE,
    RMGR_HEAP,
    RMGR_HEAP2,
    CrcFunction,
    Growing,
    HeapRecord,
    Unit,
    append,
    drain,
    release,
)
from wal_accounts cimport (
    NO_RELATION,
    Account,
    Relation,
    Relations,
    close_relations,
    open_relations,
    relation_at,
    relation_count,
    row_of,
)
from wal_record cimport (
    RECORD_CRC,
    RECORD_HEADER,
    RECORD_INFO,
    RECORD_PREVIOUS,
    RECORD_RMGR,
    RECORD_XID,
    Block,
    Layout,
    image_fits_page,
    parse_record,
)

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

    READ_BYTES = 128 << 10  # Stays in the core's cache between the read and the checksum.
    LARGEST_RECORD = 1 << 30
    RMGR_XLOG = 0
    RMGR_TRANSACTION = 1
    RMGR_COUNT = 256
    XLOG_CHECKPOINT_SHUTDOWN = 0x00
    XLOG_CHECKPOINT_ONLINE = 0x10
    XLOG_SWITCH = 0x40
    XACT_COMMIT = 0x00
    XACT_COMMIT_PREPARED = 0x30

    SMALLEST_CHECKPOINT = 80
    CHECKPOINT_FULL_PAGE_WRITES = 16
    CHECKPOINT_TIME_FROM_END = 24  # The fields before it differ by version; those after it do not.

# Why a walk is over.
cpdef enum Stop:
    RUNNING
    RANGE_DONE
    SWITCH
    ZEROS
    STALE_PAGE
    CUT
    BAD_PAGE_HEADER
    BAD_CONTINUATION
    BAD_LENGTH
    BAD_LINK
    BAD_CRC
    BAD_LAYOUT

# Totals of the records in the counted LSN range.
cdef struct Counts:
    uint64_t records
    uint64_t record_bytes
    uint64_t padded_bytes
    uint64_t first_lsn
    uint64_t last_lsn
    uint64_t fingerprint

cdef struct CommitSpan:
    uint64_t first_lsn
    uint64_t last_lsn
    int64_t first_time
    int64_t last_time

cdef struct Checkpoint:
    uint64_t lsn
    uint64_t redo_lsn
    int64_t time
    bint shutdown
    bint full_page_writes


cdef inline size_t aligned(size_t position) noexcept nogil:
    return (position + 7) & ~<size_t>7


cdef inline size_t header_size(const uint8_t *page) noexcept nogil:
    return LONG_HEADER if load_u16(page + PAGE_FLAGS) & HAS_LONG_HEADER else SHORT_HEADER


cdef inline bint crc_matches(CrcFunction crc, const uint8_t *record, size_t size) noexcept nogil:
    cdef uint32_t body = crc(0xFFFFFFFFU, record + RECORD_HEADER, size - RECORD_HEADER)
    return ~crc(body, record, RECORD_CRC) == load_u32(record + RECORD_CRC)


@cython.final
cdef class Walker:
    """Reads the records that start in [start, end), fed with consecutive pages.

    Only records with an LSN in [count_from, count_to) are counted and listed.
    """

    cdef CrcFunction crc
    cdef int major
    cdef uint32_t magic, overwrite_flag
    cdef uint64_t segment_size, start, end, count_from, count_to
    cdef bint keep_images, keep_heap_records, keep_records
    cdef bint synchronised  # A record boundary has been seen.
    cdef uint64_t page_lsn, record_lsn
    cdef size_t expected_size  # Of the record in `assembly`; 0 between records.
    cdef Growing assembly, images, heap_records, payload, whole_records, checkpoint_rows
    cdef Relations relations
    cdef Account by_rmgr[RMGR_COUNT]
    cdef Block telling_block  # An image that shows the size of the server's data pages.
    cdef Growing telling_stream

    cdef readonly Stop stop
    cdef readonly uint32_t timeline
    cdef readonly uint64_t stop_lsn, first_link, first_read, last_read, read_end
    cdef readonly Counts counts
    cdef readonly CommitSpan commits

    def __init__(
        self, uintptr_t crc, int major, uint32_t magic, uint64_t segment_size,
        uint64_t start, uint64_t end, *, uint64_t count_from=0,
        uint64_t count_to=0xFFFFFFFFFFFFFFFFULL, bint keep_images=False,
        bint keep_heap_records=False, bint keep_records=False,
    ):
        self.crc = <CrcFunction>crc
        self.major = major
        self.magic = magic
        self.segment_size = segment_size
        self.overwrite_flag = (
            OVERWRITES_RECORD_SINCE_19 if major >= 19 else OVERWRITES_RECORD_UP_TO_18
        )
        self.start = self.page_lsn = start
        self.end = end
        self.count_from = count_from
        self.count_to = count_to
        self.keep_images = keep_images
        self.keep_heap_records = keep_heap_records
        self.keep_records = keep_records
        open_relations(&self.relations)

    def __dealloc__(self):
        release(&self.assembly)
        release(&self.images)
        release(&self.heap_records)
        release(&self.payload)
        release(&self.checkpoint_rows)
        release(&self.telling_stream)
        close_relations(&self.relations)
        release(&self.whole_records)

    def feed(self, const uint8_t[::1] pages):
        """Walk whole pages; only the very last may be short. True if more are wanted."""
        with nogil:
            self.walk_pages(&pages[0], pages.shape[0])
        return self.wants_more()

    def feed_from(self, int descriptor, off_t start, size_t size):
        """Like `feed`, from a range of a file. Also returns how many bytes were read.

        The GIL is given up once for all of it, so that threads do not queue for it at each block.
        """
        cdef size_t done = 0, wanted
        cdef ssize_t count = 0
        cdef uint8_t *block
        if posix_memalign(<void **>&block, PAGE_SIZE, READ_BYTES):
            raise MemoryError
        with nogil:
            while done < size and self.stop == RUNNING:
                wanted = min(size - done, <size_t>READ_BYTES)
                count = pread(descriptor, block, wanted, start + done)
                if count < 0:
                    break
                self.walk_pages(block, count)
                done += count
                if <size_t>count < wanted:
                    break
            free(block)
        if count < 0:
            PyErr_SetFromErrno(OSError)
        return self.wants_more(), done

    cdef bint wants_more(self) except -1:
        if self.assembly.failed or self.relations.rows.failed or self.checkpoint_rows.failed:
            raise MemoryError
        return self.stop == RUNNING

    cdef void walk_pages(self, const uint8_t *pages, size_t size) noexcept nogil:
        cdef size_t position = 0
        while position < size and self.stop == RUNNING and not self.assembly.failed:
            self.walk_page(pages + position, min(size - position, <size_t>PAGE_SIZE))
            position += PAGE_SIZE

    def finish(self):
        """Say that no page follows."""
        if self.stop == RUNNING:
            self.halt(CUT, self.page_lsn)

    def take(self):
        """What was listed since the last call: images, heap records, and the bytes of both."""
        return drain(&self.images), drain(&self.heap_records), drain(&self.payload)

    def relation_accounts(self):
        """Each relation's name and account. The `origin` of an image is its place in this list.

        The first has an empty name, and stands for the records that have no block.
        """
        cdef Relation *relation
        cdef uint32_t row
        accounts = []
        for row in range(relation_count(&self.relations)):
            relation = relation_at(&self.relations, row)
            name = "" if row == NO_RELATION else (
                f"{relation.locator.tablespace}/{relation.locator.database}/"
                f"{relation.locator.file_number}"
            )
            accounts.append((name, relation.account))
        return accounts

    def rmgr_accounts(self):
        cdef int rmgr
        return [
            (rmgr, self.by_rmgr[rmgr]) for rmgr in range(RMGR_COUNT) if self.by_rmgr[rmgr].records
        ]

    def checkpoints(self):
        cdef Checkpoint *rows = <Checkpoint *>self.checkpoint_rows.data
        cdef size_t index
        return [rows[index] for index in range(self.checkpoint_rows.size // sizeof(Checkpoint))]

    def telling_image(self):
        """The image that did not fit a page, or else the first: its stream, method and hole."""
        stream = drain(&self.telling_stream)
        if not stream:
            return None
        return (
            stream, self.telling_block.method, self.telling_block.hole_offset,
            self.telling_block.hole_length,
        )

    def take_records(self):
        """The counted records since the last call, end to end, without page headers or padding."""
        return drain(&self.whole_records)

    cdef inline void halt(self, Stop why, uint64_t lsn) noexcept nogil:
        self.stop = why
        self.stop_lsn = lsn

    cdef Stop check_page(self, const uint8_t *page, size_t size) noexcept nogil:
        cdef uint32_t flags
        if size < SHORT_HEADER or size < header_size(page):
            return CUT
        if load_u64(page) == 0 and load_u64(page + PAGE_ADDRESS) == 0:
            return ZEROS
        flags = load_u16(page + PAGE_FLAGS)
        if load_u16(page) != self.magic or flags >= 2 * self.overwrite_flag:  # The highest flag.
            return BAD_PAGE_HEADER
        if load_u64(page + PAGE_ADDRESS) < self.page_lsn:
            return STALE_PAGE
        if load_u64(page + PAGE_ADDRESS) > self.page_lsn:
            return BAD_PAGE_HEADER
        if self.segment_size and (
            (flags & HAS_LONG_HEADER != 0) != (self.page_lsn & (self.segment_size - 1) == 0)
        ):
            return BAD_PAGE_HEADER
        return RUNNING

    cdef void walk_page(self, const uint8_t *page, size_t size) noexcept nogil:
        cdef Stop verdict = self.check_page(page, size)
        cdef size_t position, length
        if verdict != RUNNING:
            self.halt(verdict, self.page_lsn)
            return
        self.timeline = load_u32(page + PAGE_TIMELINE)
        position = self.pass_continuation(page, size)
        if self.page_lsn >= self.end:
            position = PAGE_SIZE
        while position < PAGE_SIZE and self.stop == RUNNING:
            self.record_lsn = self.page_lsn + position
            if seldom(position + 4 > size):
                self.halt(CUT, self.record_lsn)
                return
            length = load_u32(page + position)
            if seldom(not RECORD_HEADER <= length <= LARGEST_RECORD):
                self.halt(BAD_LENGTH if length else ZEROS, self.record_lsn)
            elif position + length <= size:
                self.accept(page + position, length, self.record_lsn + length)
                position += aligned(length)
            else:
                self.expected_size = length
                self.assembly.size = 0
                append(&self.assembly, page + position, size - position)
                break
        if self.stop != RUNNING:
            return
        if size < PAGE_SIZE:
            self.halt(CUT, self.page_lsn + size)
        self.page_lsn += PAGE_SIZE
        if self.page_lsn >= self.end and self.expected_size == 0 and self.stop == RUNNING:
            self.halt(RANGE_DONE, self.page_lsn)

    cdef size_t pass_continuation(self, const uint8_t *page, size_t size) noexcept nogil:
        """Finish or skip the record that runs into this page. Returns where the next starts."""
        cdef uint32_t flags = load_u16(page + PAGE_FLAGS)
        cdef size_t position = header_size(page)
        cdef size_t owed = load_u32(page + PAGE_OWED)
        if not flags & CONTINUES_RECORD:
            if self.expected_size:
                if not flags & self.overwrite_flag:
                    self.halt(BAD_CONTINUATION, self.page_lsn)
                self.expected_size = 0
            self.synchronised = True
            return position
        if self.synchronised:
            if self.expected_size == 0 or owed != self.expected_size - self.assembly.size:
                self.halt(BAD_CONTINUATION, self.page_lsn)
                return PAGE_SIZE
            append(&self.assembly, page + position, min(owed, size - position))
            if self.assembly.size == self.expected_size:
                self.expected_size = 0
                self.accept(self.assembly.data, self.assembly.size, self.page_lsn + position + owed)
        elif position + owed <= PAGE_SIZE:
            self.synchronised = True
        return aligned(position + owed)

    cdef inline void accept(self, const uint8_t *record, size_t size, uint64_t end) noexcept nogil:
        cdef Layout layout
        cdef uint64_t lsn = self.record_lsn, link = load_u64(record + RECORD_PREVIOUS)
        cdef uint32_t rmgr = record[RECORD_RMGR], info = record[RECORD_INFO]
        if seldom(not crc_matches(self.crc, record, size)):
            self.halt(BAD_CRC, lsn)
            return
        if seldom(link != self.last_read or link == 0):
            if self.last_read or link >= lsn:
                self.halt(BAD_LINK, lsn)
                return
            self.first_link = link
            self.first_read = lsn
        if seldom(not parse_record(record, size, self.major, &layout)):
            self.halt(BAD_LAYOUT, lsn)
            return
        if layout.has_image and not self.check_images(&layout):
            self.halt(BAD_LAYOUT, lsn)
            return
        self.last_read = lsn
        self.read_end = end
        if seldom(rmgr == RMGR_XLOG and info & 0xF0 == XLOG_SWITCH):
            self.halt(SWITCH, lsn)
        if self.count_from <= lsn < self.count_to:
            self.count(record, size, &layout)

    cdef bint check_images(self, Layout *layout) noexcept nogil:
        cdef const uint8_t *payload = layout.payload
        cdef Block *block
        cdef uint32_t index
        cdef bint fits
        for index in range(layout.block_count):
            block = &layout.blocks[index]
            if block.image_size:
                fits = image_fits_page(block)
                if seldom(not fits or self.telling_stream.size == 0):
                    self.telling_block = block[0]
                    self.telling_stream.size = 0
                    append(&self.telling_stream, payload, block.image_size)
                if not fits:
                    return False
            payload += block.image_size + block.data_size
        return True

    cdef inline void count(self, const uint8_t *record, size_t size, Layout *layout) noexcept nogil:
        cdef uint64_t lsn = self.record_lsn, image_bytes = 0
        cdef uint32_t rmgr = record[RECORD_RMGR], info = record[RECORD_INFO], row = NO_RELATION
        cdef const uint8_t *main = record + size - layout.main_size
        cdef Account *account
        if seldom(self.counts.records == 0):
            self.counts.first_lsn = lsn
        self.counts.last_lsn = lsn
        self.counts.records += 1
        self.counts.record_bytes += size
        self.counts.padded_bytes += aligned(size)
        self.counts.fingerprint += load_u32(record + RECORD_CRC) * (lsn | 1)
        if seldom(self.keep_records):
            append(&self.whole_records, record, size)
        if layout.has_image:
            image_bytes = self.list_images(layout)
            self.by_rmgr[rmgr].image_bytes += image_bytes
        self.by_rmgr[rmgr].records += 1
        self.by_rmgr[rmgr].bytes += size
        if layout.block_count:
            row = row_of(&self.relations, layout.blocks[0].locator)
        account = &relation_at(&self.relations, row).account
        account.records += 1
        account.bytes += size - image_bytes
        if rmgr == RMGR_TRANSACTION:
            if info & 0x70 in (XACT_COMMIT, XACT_COMMIT_PREPARED) and layout.main_size >= 8:
                self.note_commit(<int64_t>load_u64(main))
        elif seldom(rmgr == RMGR_XLOG):
            if info & 0xF0 in (XLOG_CHECKPOINT_SHUTDOWN, XLOG_CHECKPOINT_ONLINE):
                self.note_checkpoint(main, layout.main_size, info & 0xF0)
        elif self.keep_heap_records and rmgr in (RMGR_HEAP, RMGR_HEAP2):
            self.list_heap_record(record, size, layout)

    cdef inline void note_commit(self, int64_t time) noexcept nogil:
        if self.commits.first_lsn == 0:
            self.commits.first_lsn = self.record_lsn
            self.commits.first_time = time
        self.commits.last_lsn = self.record_lsn
        self.commits.last_time = time

    cdef void note_checkpoint(
        self, const uint8_t *main, size_t size, uint32_t operation
    ) noexcept nogil:
        cdef Checkpoint row
        if size < SMALLEST_CHECKPOINT:
            return
        row = Checkpoint(
            lsn=self.record_lsn, redo_lsn=load_u64(main),
            time=<int64_t>load_u64(main + size - CHECKPOINT_TIME_FROM_END),
            shutdown=operation == XLOG_CHECKPOINT_SHUTDOWN,
            full_page_writes=main[CHECKPOINT_FULL_PAGE_WRITES] != 0,
        )
        append(&self.checkpoint_rows, &row, sizeof(row))

    cdef uint64_t list_images(self, Layout *layout) noexcept nogil:
        """Each image counts for its own relation. Returns the bytes of them all."""
        cdef const uint8_t *payload = layout.payload
        cdef Block *block
        cdef Account *account
        cdef Unit unit
        cdef uint32_t index
        cdef uint64_t image_bytes = 0
        for index in range(layout.block_count):
            block = &layout.blocks[index]
            if block.image_size:
                unit = Unit(
                    offset=self.payload.size, lsn=self.record_lsn, weight=1,
                    stream_size=block.image_size, raw_size=PAGE_SIZE - block.hole_length,
                    origin=row_of(&self.relations, block.locator), block=block.number,
                    hole_offset=block.hole_offset, hole_length=block.hole_length,
                    kind=PAGE_IMAGE, method=block.method, fork=block.fork, marks=0,
                )
                append(&self.images, &unit, sizeof(unit))
                if self.keep_images:
                    append(&self.payload, payload, block.image_size)
                account = &relation_at(&self.relations, unit.origin).account
                account.bytes += block.image_size
                account.image_bytes += block.image_size
                image_bytes += block.image_size
            payload += block.image_size + block.data_size
        return image_bytes

    cdef void list_heap_record(
        self, const uint8_t *record, size_t size, Layout *layout
    ) noexcept nogil:
        cdef Block *block = &layout.blocks[0]
        cdef HeapRecord row
        if layout.block_count == 0 or block.id != 0 or block.data_size == 0:
            return
        row = HeapRecord(
            offset=self.payload.size, lsn=self.record_lsn, block_size=block.data_size,
            main_size=layout.main_size, origin=row_of(&self.relations, block.locator),
            block=block.number, xid=load_u32(record + RECORD_XID),
            rmgr=record[RECORD_RMGR], info=record[RECORD_INFO],
        )
        append(&self.heap_records, &row, sizeof(row))
        append(&self.payload, layout.payload + block.image_size, block.data_size)
        append(&self.payload, record + size - layout.main_size, layout.main_size)

    def find_valid(self, const uint8_t[::1] pages, uint64_t lsn):
        """The LSN of the first sign in `pages` that WAL goes on after the stop, or 0.

        That is a whole record that follows the last one read, or a page from further on.
        """
        cdef size_t size = pages.shape[0], page = 0, position
        cdef uint64_t found = 0, address
        with nogil:
            while page + LONG_HEADER <= size and not found:
                address = load_u64(&pages[page] + PAGE_ADDRESS)
                if load_u16(&pages[page]) == self.magic and address >= lsn + page:
                    if address > lsn + page and address % PAGE_SIZE == 0:
                        found = address
                    position = page + header_size(&pages[page])
                    while position + 8 <= min(page + PAGE_SIZE, size) and not found:
                        if self.holds_later_record(&pages[0], size, position, lsn):
                            found = lsn + position
                        position += 8
                page += PAGE_SIZE
        return found

    cdef bint holds_later_record(
        self, const uint8_t *pages, size_t size, size_t position, uint64_t base
    ) noexcept nogil:
        cdef size_t length = load_u32(pages + position), part
        cdef uint64_t lsn = base + position, link
        if not RECORD_HEADER <= length <= size - position or lsn <= self.last_read:
            return False
        self.assembly.size = 0
        while True:
            part = min(length - self.assembly.size, PAGE_SIZE - position % PAGE_SIZE)
            if position + part > size:
                return False
            append(&self.assembly, pages + position, part)
            position += part
            if self.assembly.failed or self.assembly.size == length:
                break
            if position + LONG_HEADER > size:
                return False
            if load_u32(pages + position + PAGE_OWED) != length - self.assembly.size:
                return False
            position += header_size(pages + position)
        if self.assembly.failed:
            return False
        memcpy(&link, self.assembly.data + RECORD_PREVIOUS, 8)
        # A recycled file holds sound old records, which point back to before its start.
        if not max(self.last_read, self.start) <= link < lsn:
            return False
        return crc_matches(self.crc, self.assembly.data, length)
