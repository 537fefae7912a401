# The bytes of WAL that each relation wrote, in a hash table by its file.

from libc.stdint cimport uint8_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcmp, memcpy, memset

from simd cimport load_u32, seldom
from unit cimport Growing, append, release
from wal_record cimport Locator

cdef enum:
    NO_RELATION = 0  # The row of the records that have no block.
    FIRST_SLOT_COUNT = 1024

cdef struct Account:
    uint64_t records
    uint64_t bytes
    uint64_t image_bytes

cdef struct Relation:
    Locator locator
    Account account

cdef struct Relations:
    Growing rows  # Of Relation, in the order in which they were first seen.
    uint32_t *slots  # A row's number, or NO_RELATION where the slot is free.
    uint32_t slot_mask
    Relation *latest  # The one that `account_of` gave last, or NULL.


cdef inline Relation *relation_at(Relations *relations, uint32_t row) noexcept nogil:
    return <Relation *>relations.rows.data + row


cdef inline uint32_t relation_count(Relations *relations) noexcept nogil:
    return relations.rows.size // sizeof(Relation)


cdef inline uint32_t *slot_of(Relations *relations, const uint8_t *locator) noexcept nogil:
    """The slot that has this relation, or else the free one where it belongs."""
    cdef uint64_t key = <uint64_t>load_u32(locator + 4) << 32 | load_u32(locator + 8)
    cdef uint32_t at = (key + load_u32(locator)) * 0x9E3779B97F4A7C15ULL >> 40
    cdef uint32_t *slot
    while True:
        slot = &relations.slots[at & relations.slot_mask]
        if slot[0] == NO_RELATION:
            return slot
        if memcmp(&relation_at(relations, slot[0]).locator, locator, sizeof(Locator)) == 0:
            return slot
        at += 1


cdef inline bint resize_slots(Relations *relations, uint32_t count) noexcept nogil:
    cdef uint32_t *slots = <uint32_t *>calloc(count, sizeof(uint32_t))
    cdef uint32_t row
    if slots == NULL:
        return False
    free(relations.slots)
    relations.slots = slots
    relations.slot_mask = count - 1
    for row in range(NO_RELATION + 1, relation_count(relations)):
        slot_of(relations, <const uint8_t *>&relation_at(relations, row).locator)[0] = row
    return True


cdef inline uint32_t add_relation(Relations *relations, const uint8_t *locator) noexcept nogil:
    """If memory runs out, `rows.failed` is set and the bytes go to NO_RELATION."""
    cdef uint32_t row = relation_count(relations)
    cdef Relation added
    if 2 * row > relations.slot_mask and not resize_slots(relations, 4 * (relations.slot_mask + 1)):
        relations.rows.failed = True
        return NO_RELATION
    memset(&added, 0, sizeof(added))
    memcpy(&added.locator, locator, sizeof(Locator))
    relations.latest = NULL  # The rows may move.
    append(&relations.rows, &added, sizeof(added))
    if relations.rows.failed:
        return NO_RELATION
    slot_of(relations, locator)[0] = row
    return row


cdef inline uint32_t row_of(Relations *relations, const uint8_t *locator) noexcept nogil:
    cdef uint32_t row = slot_of(relations, locator)[0]
    if seldom(row == NO_RELATION):
        return add_relation(relations, locator)
    return row


cdef inline Account *account_of(Relations *relations, const uint8_t *locator) noexcept nogil:
    """A bulk load writes record after record for one relation, which then needs no search."""
    cdef Relation *relation = relations.latest
    cdef uint32_t row
    if relation == NULL or memcmp(&relation.locator, locator, sizeof(Locator)) != 0:
        row = row_of(relations, locator)
        relation = relations.latest = relation_at(relations, row)
    return &relation.account


cdef inline int open_relations(Relations *relations) except -1:
    cdef Relation nothing
    memset(&nothing, 0, sizeof(nothing))
    append(&relations.rows, &nothing, sizeof(nothing))
    if relations.rows.failed or not resize_slots(relations, FIRST_SLOT_COUNT):
        raise MemoryError
    return 0


cdef inline void close_relations(Relations *relations) noexcept nogil:
    release(&relations.rows)
    free(relations.slots)
