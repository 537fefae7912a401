"""pglz-turbo: a valid stream of about PostgreSQL's size, but not its bytes.

Built once for each CPU path. A bucket is one word that holds its two latest positions, and both
are tried without a branch. Hashing three bytes finds the three-byte matches that PostgreSQL's hash
never sees, which pays for the short search.
"""

from libc.stdint cimport int32_t, uint8_t, uint32_t, uintptr_t
from libc.string cimport memset

from pglz_format cimport (
    FARTHEST_READ,
    LARGEST_HASH_TABLE,
    LITERALS_MARGIN,
    Rules,
    Strategy,
    Writer,
    common_length,
    derive_rules,
    finish_writing,
    start_writing,
    write_literal,
    write_literals,
    write_match,
)
from simd cimport equal_prefix32, load32, load_u32, seldom

cdef enum:
    BUCKETS = LARGEST_HASH_TABLE // 2
    LENGTH_SHIFT = 12  # A match is its length above its distance, so that max() picks both.
    LONGEST_RUN = 8  # Of literals that are written at once.

# The distances to a bucket's two positions.
cdef struct Candidates:
    size_t newer
    size_t older


cdef inline uint32_t enter(
    uint32_t *buckets, uint32_t mask, const uint8_t *source, size_t position
) noexcept nogil:
    """Put a position into its bucket, and return what the bucket held."""
    cdef uint32_t *bucket = &buckets[(load_u32(source + position) * 0x3779B100U) >> 20 & mask]
    cdef uint32_t held = bucket[0]
    bucket[0] = held << 16 | position & 0xFFFF
    return held


cdef inline size_t distance_to(size_t here, uint32_t candidate) noexcept nogil:
    # A stale entry gives some other distance in the window. That is safe, as bytes are compared.
    return max(<size_t>((here - candidate) & FARTHEST_READ), <size_t>1)


cdef inline bint find(
    Candidates *found, uint32_t *buckets, uint32_t mask, const uint8_t *source, size_t here
) noexcept nogil:
    """Whether three bytes match. Known well before the lengths, so a wrong guess costs less."""
    cdef const uint8_t *at = source + here
    cdef uint32_t head = load_u32(at), held = enter(buckets, mask, source, here)
    found[0] = Candidates(distance_to(here, held), distance_to(here, held >> 16))
    cdef uint32_t newer = load_u32(at - found.newer), older = load_u32(at - found.older)
    return min(<uint32_t>((newer ^ head) << 8), <uint32_t>((older ^ head) << 8)) == 0


cdef inline size_t match_within_32(const uint8_t *at, size_t distance) noexcept nogil:
    return equal_prefix32(load32(at), load32(at - distance)) << LENGTH_SHIFT | distance


cdef inline size_t whole_match(
    const uint8_t *at, size_t distance, const uint8_t *end
) noexcept nogil:
    return common_length(at, at - distance, end) << LENGTH_SHIFT | distance


cdef inline size_t better_match(
    const uint8_t *at, Candidates found, const uint8_t *end
) noexcept nogil:
    cdef size_t match
    if not seldom(end - at < 32):
        match = max(match_within_32(at, found.newer), match_within_32(at, found.older))
        if match < 32 << LENGTH_SHIFT:
            return match
    return max(whole_match(at, found.newer, end), whole_match(at, found.older, end))


cdef public int32_t pglz_turbo_compress(
    const uint8_t *source, int32_t size, uint8_t *target, const Strategy *strategy
) noexcept nogil:
    cdef uint32_t buckets[BUCKETS]
    cdef const uint8_t *end = source + size
    cdef const uint8_t *at
    cdef Rules rules
    cdef Writer writer
    cdef Candidates found = Candidates(0, 0)
    cdef size_t here = 1, run, length, match
    cdef uint32_t mask
    if not derive_rules(strategy, size, &rules) or size == 0:
        return -1
    writer = start_writing(target, &rules)
    mask = rules.hash_mask >> 1
    memset(buckets, 0, (mask + 1) * sizeof(uint32_t))
    write_literal(&writer, source[0])
    while here < <size_t>size:
        at = source + here
        if seldom(end - at < LITERALS_MARGIN) or seldom(
            writer.give_up_at - writer.at <= LITERALS_MARGIN
        ):
            if writer.at >= writer.give_up_at:
                return -1
            if end - at < 4 or not find(&found, buckets, mask, source, here):
                write_literal(&writer, at[0])
                here += 1
                continue
        else:
            run = 0
            while run < LONGEST_RUN and not find(&found, buckets, mask, source, here + run):
                run += 1
            write_literals(&writer, at, run)
            here += run
            if run == LONGEST_RUN:
                continue
            at += run
        match = better_match(at, found, end)
        length = match >> LENGTH_SHIFT
        write_match(&writer, match & FARTHEST_READ, length)
        if at + length + 4 <= end:
            enter(buckets, mask, source, here + 1)
            enter(buckets, mask, source, here + length - 2)
            enter(buckets, mask, source, here + length - 1)
        here += length
    return finish_writing(&writer, target)


ADDRESSES = {"pglz_turbo_compress": <uintptr_t>&pglz_turbo_compress}
