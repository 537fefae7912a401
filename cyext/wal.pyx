"""Walk WAL pages: reassemble records, check them, and list their page images."""

cimport cython
from cpython.exc cimport PyErr_SetFromErrno
from libc.stdint cimport uint8_t, uint32_t, uint64_t, uintptr_t
from libc.stdlib cimport free
from posix.stdlib cimport posix_memalign
from posix.types cimport off_t
from posix.unistd cimport pread

from simd cimport load_u16, load_u32, load_u64, seldom
from unit cimport PAGE_SIZE, CrcFunction, Growing, append, drain, release
from wal_accounts cimport NO_RELATION, Relation, open_relations, relation_at, relation_count
from wal_page cimport (
    CONTINUES_RECORD,
    HAS_LONG_HEADER,
    OVERWRITES_RECORD_SINCE_19,
    OVERWRITES_RECORD_UP_TO_18,
    PAGE_ADDRESS,
    PAGE_FLAGS,
    PAGE_OWED,
    PAGE_TIMELINE,
    SHORT_HEADER,
    LaterSearch,
    aligned,
    crc_matches,
    find_later_wal,
    header_size,
)
from wal_record cimport (
    RECORD_HEADER,
    RECORD_INFO,
    RECORD_PREVIOUS,
    RECORD_RMGR,
    Block,
    Layout,
    image_fits_page,
    parse_record,
)
from wal_tally cimport RMGR_COUNT, RMGR_XLOG, Checkpoint, Tally, close_tally, count_record

cdef enum:
    READ_BYTES = 128 << 10  # Stays in the core's cache between the read and the checksum.
    LARGEST_RECORD = 1 << 30
    XLOG_SWITCH = 0x40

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


@cython.final
cdef class Walker:
    """Reads the records that start in [start, end), fed with consecutive pages.

    Only records with an LSN in [count_from, count_to) are counted and listed.
    """

    cdef CrcFunction crc
    cdef int major
    cdef uint32_t magic, overwrite_flag
    cdef uint64_t segment_size, start, end, count_from, count_to
    cdef bint synchronised  # A record boundary has been seen.
    cdef uint64_t page_lsn, record_lsn
    cdef size_t expected_size  # Of the record in `assembly`; 0 between records.
    cdef Growing assembly
    cdef Tally tally
    cdef Block telling_block  # An image that shows the size of the server's data pages.
    cdef Growing telling_stream

    cdef readonly Stop stop
    cdef readonly uint32_t timeline
    cdef readonly uint64_t stop_lsn, first_link, first_read, last_read, read_end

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
        self.tally.keep_images = keep_images
        self.tally.keep_heap_records = keep_heap_records
        self.tally.keep_records = keep_records
        open_relations(&self.tally.relations)

    def __dealloc__(self):
        release(&self.assembly)
        release(&self.telling_stream)
        close_tally(&self.tally)

    @property
    def counts(self):
        return self.tally.counts

    @property
    def commits(self):
        return self.tally.commits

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
        cdef Tally *tally = &self.tally
        if self.assembly.failed or tally.relations.rows.failed or tally.checkpoints.failed:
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
        cdef Tally *tally = &self.tally
        return drain(&tally.images), drain(&tally.heap_records), drain(&tally.payload)

    def relation_accounts(self):
        """Each relation's name and account. The `origin` of an image is its place in this list.

        The first has an empty name, and stands for the records that have no block.
        """
        cdef Relation *relation
        cdef uint32_t row
        accounts = []
        for row in range(relation_count(&self.tally.relations)):
            relation = relation_at(&self.tally.relations, row)
            name = "" if row == NO_RELATION else (
                f"{relation.locator.tablespace}/{relation.locator.database}/"
                f"{relation.locator.file_number}"
            )
            accounts.append((name, relation.account))
        return accounts

    def rmgr_accounts(self):
        cdef int rmgr
        return [
            (rmgr, self.tally.by_rmgr[rmgr])
            for rmgr in range(RMGR_COUNT)
            if self.tally.by_rmgr[rmgr].records
        ]

    def checkpoints(self):
        cdef Checkpoint *rows = <Checkpoint *>self.tally.checkpoints.data
        cdef size_t index
        return [rows[index] for index in range(self.tally.checkpoints.size // sizeof(Checkpoint))]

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
        return drain(&self.tally.whole_records)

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
        """Check a whole record, and count it."""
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
        if seldom(layout.has_image) and not self.check_images(&layout):
            self.halt(BAD_LAYOUT, lsn)
            return
        self.last_read = lsn
        self.read_end = end
        if seldom(rmgr == RMGR_XLOG and info & 0xF0 == XLOG_SWITCH):
            self.halt(SWITCH, lsn)
        if self.count_from <= lsn < self.count_to:
            count_record(&self.tally, lsn, record, size, &layout)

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

    def find_valid(self, const uint8_t[::1] pages, uint64_t lsn):
        """The LSN of the first sign in `pages` that WAL goes on after the stop, or 0."""
        cdef uint64_t found
        cdef LaterSearch search = LaterSearch(
            pages=&pages[0], size=pages.shape[0], lsn=lsn, magic=self.magic, crc=self.crc,
            last_read=max(self.last_read, self.start), assembly=&self.assembly,
        )
        with nogil:
            found = find_later_wal(&search)
        return found
