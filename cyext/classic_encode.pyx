"""pglz-vanilla: the compressor as PostgreSQL ships it, with its tables on the stack.

It stands in for PostgreSQL's speed too, so it keeps the doubly linked history.
"""

from libc.stdint cimport int16_t, int32_t, uint8_t, uint32_t, uintptr_t
from libc.string cimport memcmp, memset

from pglz_format cimport (
    FARTHEST_WRITTEN,
    LARGEST_HASH_TABLE,
    LONGEST_MATCH,
    SHORTEST_MATCH,
    Rules,
    Strategy,
    Writer,
    derive_rules,
    finish_writing,
    hash_at,
    start_writing,
    write_literal,
    write_match,
)

cdef enum:
    HISTORY = 4096

cdef struct Entry:
    Entry *older
    Entry *newer
    uint32_t bucket
    const uint8_t *position

cdef struct History:
    int16_t newest[LARGEST_HASH_TABLE]
    Entry entries[HISTORY + 1]  # Entry 0 ends every list.


cdef inline void remember(
    History *history, size_t count, const uint8_t *position, uint32_t bucket
) noexcept nogil:
    cdef size_t slot = count % HISTORY + 1
    cdef Entry *entry = &history.entries[slot]
    cdef Entry *older
    if count >= HISTORY:
        if entry.newer == NULL:
            history.newest[entry.bucket] = entry.older - history.entries
        else:
            entry.newer.older = entry.older
        entry.older.newer = entry.newer
    older = &history.entries[history.newest[bucket]]
    entry[0] = Entry(older=older, newer=NULL, bucket=bucket, position=position)
    older.newer = entry
    history.newest[bucket] = <int16_t>slot


cdef inline int32_t longest_match(
    History *history, uint32_t bucket, const uint8_t *at, const uint8_t *end, Rules *rules,
    int32_t *distance,
) noexcept nogil:
    cdef Entry *entry = &history.entries[history.newest[bucket]]
    cdef int32_t best = 0, length, good = rules.good_match
    while entry != history.entries and at - entry.position <= FARTHEST_WRITTEN:
        length = 0
        if best < 16 or memcmp(at, entry.position, best) == 0:
            if best >= 16:
                length = best
            while (
                at + length < end
                and at[length] == entry.position[length]
                and length < LONGEST_MATCH
            ):
                length += 1
        if length > best:
            best = length
            distance[0] = <int32_t>(at - entry.position)
        if best >= good:
            break
        good -= <uint32_t>(good * rules.good_drop_percent) // 100
        entry = entry.older
    return best


cdef inline int32_t pglz_classic_compress(
    const uint8_t *source, int32_t size, uint8_t *target, const Strategy *strategy,
    bint signed_char,
) noexcept nogil:
    cdef History history
    cdef Rules rules
    cdef Writer writer
    cdef const uint8_t *at = source
    cdef const uint8_t *end = source + size
    cdef int32_t length, distance = 0
    if not derive_rules(strategy, size, &rules):
        return -1
    writer = start_writing(target, &rules)
    memset(history.newest, 0, (rules.hash_mask + 1) * sizeof(int16_t))
    while at < end:
        if writer.at >= writer.give_up_at:
            return -1
        length = longest_match(
            &history, hash_at(at, end, signed_char) & rules.hash_mask, at, end, &rules, &distance
        )
        if length >= SHORTEST_MATCH:
            write_match(&writer, distance, length)
        else:
            write_literal(&writer, at[0])
            length = 1
        while length:
            remember(&history, at - source, at, hash_at(at, end, signed_char) & rules.hash_mask)
            at += 1
            length -= 1
    return finish_writing(&writer, target)


cdef public int32_t pglz_vanilla_compress_signed(
    const uint8_t *source, int32_t size, uint8_t *target, const Strategy *strategy
) noexcept nogil:
    return pglz_classic_compress(source, size, target, strategy, True)


cdef public int32_t pglz_vanilla_compress_unsigned(
    const uint8_t *source, int32_t size, uint8_t *target, const Strategy *strategy
) noexcept nogil:
    return pglz_classic_compress(source, size, target, strategy, False)


ADDRESSES = {
    "pglz_vanilla_compress_signed": <uintptr_t>&pglz_vanilla_compress_signed,
    "pglz_vanilla_compress_unsigned": <uintptr_t>&pglz_vanilla_compress_unsigned,
}
