# What a walk counts and lists of the records that have passed its checks.

from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t

from simd cimport load_u32, load_u64, seldom
from unit cimport (
    PAGE_IMAGE,
    PAGE_SIZE,
    RMGR_HEAP,
    RMGR_HEAP2,
    Growing,
    HeapRecord,
    Unit,
    append,
    release,
)
from wal_accounts cimport (
    NO_RELATION,
    Account,
    Relations,
    account_of,
    close_relations,
    relation_at,
    row_of,
)
from wal_page cimport aligned
from wal_record cimport RECORD_CRC, RECORD_INFO, RECORD_RMGR, RECORD_XID, Block, Layout

cdef enum:
    RMGR_XLOG = 0
    RMGR_TRANSACTION = 1
    RMGR_COUNT = 256
    XLOG_CHECKPOINT_SHUTDOWN = 0x00
    XLOG_CHECKPOINT_ONLINE = 0x10
    XACT_COMMIT = 0x00
    XACT_COMMIT_PREPARED = 0x30

    SMALLEST_CHECKPOINT = 80
    CHECKPOINT_FULL_PAGE_WRITES = 16
    CHECKPOINT_TIME_FROM_END = 24  # The fields before it differ by version; those after it do not.

cdef struct Counts:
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

cdef struct Tally:
    bint keep_images
    bint keep_heap_records
    bint keep_records
    Counts counts
    CommitSpan commits
    Relations relations
    Account by_rmgr[RMGR_COUNT]
    Growing checkpoints  # Of Checkpoint.
    Growing images  # Of Unit.
    Growing heap_records  # Of HeapRecord.
    Growing payload  # The bytes of the images and the heap records.
    Growing whole_records


cdef inline void close_tally(Tally *tally) noexcept nogil:
    close_relations(&tally.relations)
    release(&tally.checkpoints)
    release(&tally.images)
    release(&tally.heap_records)
    release(&tally.payload)
    release(&tally.whole_records)


cdef inline void note_commit(CommitSpan *commits, uint64_t lsn, int64_t time) noexcept nogil:
    if commits.first_lsn == 0:
        commits.first_lsn = lsn
        commits.first_time = time
    commits.last_lsn = lsn
    commits.last_time = time


cdef inline void list_checkpoint(
    Tally *tally, uint64_t lsn, const uint8_t *main, size_t size, uint32_t operation
) noexcept nogil:
    cdef Checkpoint row
    if size < SMALLEST_CHECKPOINT:
        return
    row = Checkpoint(
        lsn=lsn, redo_lsn=load_u64(main),
        time=<int64_t>load_u64(main + size - CHECKPOINT_TIME_FROM_END),
        shutdown=operation == XLOG_CHECKPOINT_SHUTDOWN,
        full_page_writes=main[CHECKPOINT_FULL_PAGE_WRITES] != 0,
    )
    append(&tally.checkpoints, &row, sizeof(row))


cdef inline uint64_t list_images(Tally *tally, uint64_t lsn, Layout *layout) noexcept nogil:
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
                offset=tally.payload.size, lsn=lsn, weight=1,
                stream_size=block.image_size, raw_size=PAGE_SIZE - block.hole_length,
                origin=row_of(&tally.relations, block.locator), block=block.number,
                hole_offset=block.hole_offset, hole_length=block.hole_length,
                kind=PAGE_IMAGE, method=block.method, fork=block.fork, marks=0,
            )
            append(&tally.images, &unit, sizeof(unit))
            if tally.keep_images:
                append(&tally.payload, payload, block.image_size)
            account = &relation_at(&tally.relations, unit.origin).account
            account.bytes += block.image_size
            account.image_bytes += block.image_size
            image_bytes += block.image_size
        payload += block.image_size + block.data_size
    return image_bytes


cdef inline void list_heap_record(
    Tally *tally, uint64_t lsn, const uint8_t *record, size_t size, Layout *layout
) noexcept nogil:
    cdef Block *block = &layout.blocks[0]
    cdef HeapRecord row
    if layout.block_count == 0 or block.id != 0 or block.data_size == 0:
        return
    row = HeapRecord(
        offset=tally.payload.size, lsn=lsn, block_size=block.data_size,
        main_size=layout.main_size, origin=row_of(&tally.relations, block.locator),
        block=block.number, xid=load_u32(record + RECORD_XID),
        rmgr=record[RECORD_RMGR], info=record[RECORD_INFO],
    )
    append(&tally.heap_records, &row, sizeof(row))
    append(&tally.payload, layout.payload + block.image_size, block.data_size)
    append(&tally.payload, record + size - layout.main_size, layout.main_size)


cdef inline void count_record(
    Tally *tally, uint64_t lsn, const uint8_t *record, size_t size, Layout *layout
) noexcept nogil:
    cdef uint64_t image_bytes = 0
    cdef uint32_t rmgr = record[RECORD_RMGR], info = record[RECORD_INFO]
    cdef const uint8_t *main = record + size - layout.main_size
    cdef Account *account
    if seldom(tally.counts.first_lsn == 0):
        tally.counts.first_lsn = lsn
    tally.counts.last_lsn = lsn
    tally.counts.padded_bytes += aligned(size)
    tally.counts.fingerprint += load_u32(record + RECORD_CRC) * (lsn | 1)
    if seldom(tally.keep_records):
        append(&tally.whole_records, record, size)
    if seldom(layout.has_image):
        image_bytes = list_images(tally, lsn, layout)
        tally.by_rmgr[rmgr].image_bytes += image_bytes
    tally.by_rmgr[rmgr].records += 1
    tally.by_rmgr[rmgr].bytes += size
    if layout.block_count:
        account = account_of(&tally.relations, layout.blocks[0].locator)
    else:
        account = &relation_at(&tally.relations, NO_RELATION).account
    account.records += 1
    account.bytes += size - image_bytes
    if rmgr == RMGR_TRANSACTION:
        if info & 0x70 in (XACT_COMMIT, XACT_COMMIT_PREPARED) and layout.main_size >= 8:
            note_commit(&tally.commits, lsn, <int64_t>load_u64(main))
    elif seldom(rmgr == RMGR_XLOG):
        if info & 0xF0 in (XLOG_CHECKPOINT_SHUTDOWN, XLOG_CHECKPOINT_ONLINE):
            list_checkpoint(tally, lsn, main, layout.main_size, info & 0xF0)
    elif tally.keep_heap_records and rmgr in (RMGR_HEAP, RMGR_HEAP2):
        list_heap_record(tally, lsn, record, size, layout)
