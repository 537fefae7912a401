"""pglz-fast, the compressor: PostgreSQL's bytes and refusals. Built once for each CPU path.

Every position enters its bucket whatever the parse, so the chains are built ahead, in blocks.
Holds for strategies whose good match settles at 4 or more, as both of PostgreSQL's do.
"""

from libc.stdint cimport int32_t, uint8_t, uint16_t, uint32_t, uint64_t, uintptr_t
from libc.string cimport memset

from pglz_format cimport (
    FARTHEST_WRITTEN,
    LARGEST_HASH_TABLE,
    LONGEST_MATCH,
    SHORTEST_MATCH,
    Rules,
    Strategy,
    Writer,
    as_char,
    common_length,
    derive_rules,
    finish_writing,
    hash_of_four,
    start_writing,
    write_literal,
    write_match,
)
from simd cimport add_to_words, load16, load_u32, load_u64, seldom, store16

cdef enum:
    FIRST_POSITION = 4096  # So that an empty link, 0, is always too far away.
    RING = 8192
    BLOCK = 1024
    LOOK_AHEAD = 32
    SLIDE = 32768
    STRIDE = 8

cdef uint16_t[STRIDE] COUNTING = [0, 1, 2, 3, 4, 5, 6, 7]

cdef struct Chains:
    uint16_t newest[LARGEST_HASH_TABLE]
    uint16_t older[RING]
    uint16_t buckets[BLOCK]
    const uint8_t *base  # The byte of position p is base[p].
    const uint8_t *end
    const uint8_t *chained_to
    uint32_t settled_good
    uint32_t good_match
    uint32_t drop_factor

cdef struct Match:
    size_t length
    size_t position


cdef inline size_t older(Chains *chains, size_t position) noexcept nogil:
    return chains.older[position % RING]


cdef inline uint32_t decayed(Chains *chains, uint32_t good) noexcept nogil:
    return good - (good * chains.drop_factor >> 19)


cdef inline void hash_block(
    uint16_t *buckets, const uint8_t *at, size_t count, uint16_t mask, bint signed_char
) noexcept nogil:
    cdef size_t index
    for index in range(count):
        buckets[index] = <uint16_t>hash_of_four(at + index, signed_char) & mask


cdef inline void link(
    Chains *chains, uint16_t *slot, size_t bucket, size_t position
) noexcept nogil:
    slot[0] = chains.newest[bucket]
    chains.newest[bucket] = <uint16_t>position


cdef inline void link_stride(
    Chains *chains, uint16_t *links, const uint16_t *buckets, size_t position
) noexcept nogil:
    cdef int index
    cdef uint64_t first = load_u64(buckets)
    cdef uint16_t head
    if (first ^ load_u64(buckets + 4)) | (first ^ load_u64(buckets + 1)) == 0:
        # In a run of one byte, each position links to the one before.
        head = chains.newest[buckets[0]]
        chains.newest[buckets[0]] = <uint16_t>(position + STRIDE - 1)
        store16(links, add_to_words(load16(COUNTING), <uint16_t>(position - 1)))
        links[0] = head
    else:
        for index in range(STRIDE):
            link(chains, links + index, buckets[index], position + index)


cdef void chain_block(Chains *chains, uint16_t mask, bint signed_char) noexcept nogil:
    cdef const uint8_t *at = chains.chained_to
    cdef size_t left = chains.end - at, count = min(left, <size_t>BLOCK), index
    cdef size_t hashed = min(count, left - min(left, <size_t>3))
    cdef size_t position = at - chains.base
    cdef uint16_t *links = chains.older + position % RING
    if signed_char:
        hash_block(chains.buckets, at, hashed, mask, True)
    else:
        hash_block(chains.buckets, at, hashed, mask, False)
    for index in range(hashed, count):
        chains.buckets[index] = as_char(at[index], signed_char) & mask
    index = 0
    while index + STRIDE <= count:
        link_stride(chains, links + index, chains.buckets + index, position + index)
        index += STRIDE
    for index in range(index, count):
        link(chains, links + index, chains.buckets[index], position + index)
    chains.chained_to = at + count


cdef void slide(Chains *chains) noexcept nogil:
    """Renumber the positions before they outgrow 16 bits."""
    cdef int index
    for index in range(RING):
        chains.newest[index] -= min(chains.newest[index], <uint16_t>SLIDE)
        chains.older[index] -= min(chains.older[index], <uint16_t>SLIDE)
    chains.base += SLIDE


cdef inline Match search_last_bytes(Chains *chains, size_t here, size_t farthest) noexcept nogil:
    """With three bytes left, buckets go by one byte, and no length is good enough to stop."""
    cdef size_t position = older(chains, here)
    while position >= farthest:
        if common_length(chains.base + here, chains.base + position, chains.end) == 3:
            return Match(3, position)
        position = older(chains, position)
    return Match(0, 0)


cdef inline size_t skip_to_longer(
    Chains *chains, size_t here, size_t farthest, size_t length
) noexcept nogil:
    """The nearest position that shares the first and the last four of `length + 1` bytes.

    A longer match must share those last four, and their chain is usually far shorter.
    """
    cdef const uint8_t *base = chains.base
    cdef size_t shift = length - 3, position = older(chains, here + shift)
    cdef uint32_t head = load_u32(base + here), tail = load_u32(base + here + shift)
    while position >= farthest + shift:
        if (load_u32(base + position) ^ tail) | (load_u32(base + position - shift) ^ head) == 0:
            if shift <= 4:
                return position - shift
            if common_length(base + here, base + position - shift, chains.end) > length:
                return position - shift
        position = older(chains, position)
    return 0


cdef inline Match search(Chains *chains, size_t here, size_t farthest) noexcept nogil:
    cdef const uint8_t *base = chains.base
    cdef size_t possible = min(<size_t>(chains.end - base) - here, <size_t>LONGEST_MATCH)
    cdef size_t position = older(chains, here), length, longer
    cdef uint32_t good = chains.good_match
    cdef Match best = Match(3, 0)  # Positions in one bucket never share exactly three bytes.
    if seldom(possible < 4):
        return search_last_bytes(chains, here, farthest)
    while position >= farthest:
        if load_u32(base + position + best.length - 3) == load_u32(base + here + best.length - 3):
            length = common_length(base + here, base + position, chains.end)
            if length > best.length:
                best = Match(length, position)
                if length == possible:
                    break
                while best.length < chains.settled_good:
                    # Too short ever to stop the search, so the candidates between do not matter.
                    longer = skip_to_longer(chains, here, farthest, best.length)
                    if longer == 0:
                        return best
                    best = Match(common_length(base + here, base + longer, chains.end), longer)
                    if best.length == possible:
                        return best
                while position != best.position and good > chains.settled_good:
                    good = decayed(chains, good)
                    position = older(chains, position)
                position = best.position
        if best.length >= good:
            break
        good = decayed(chains, good)
        position = older(chains, position)
    return best if best.position else Match(0, 0)


cdef int32_t pglz_fast_compress(
    const uint8_t *source, int32_t size, uint8_t *target, const Strategy *strategy,
    bint signed_char,
) noexcept nogil:
    cdef Chains chains
    cdef Rules rules
    cdef Writer writer
    cdef Match match
    cdef size_t here = FIRST_POSITION, stop, farthest
    if not derive_rules(strategy, size, &rules):
        return -1
    writer = start_writing(target, &rules)
    memset(chains.newest, 0, (rules.hash_mask + 1) * sizeof(uint16_t))
    chains.base = source - FIRST_POSITION
    chains.end = source + size
    chains.chained_to = source
    chains.good_match = chains.settled_good = rules.good_match
    chains.drop_factor = rules.good_drop_percent * 5243  # 5243 / 2**19 divides by 100 exactly here.
    while decayed(&chains, chains.settled_good) < chains.settled_good:
        chains.settled_good = decayed(&chains, chains.settled_good)
    while chains.base + here < chains.end:
        if here >= SLIDE + RING:
            slide(&chains)
            here -= SLIDE
        chain_block(&chains, rules.hash_mask, signed_char)
        stop = chains.chained_to - chains.base
        if chains.chained_to < chains.end:
            stop -= LOOK_AHEAD
        while here < stop:
            if seldom(writer.at >= writer.give_up_at):
                return -1
            farthest = max(here - FARTHEST_WRITTEN, <size_t>FIRST_POSITION)
            match.length = 0
            if older(&chains, here) >= farthest:
                match = search(&chains, here, farthest)
            if match.length >= SHORTEST_MATCH:
                write_match(&writer, here - match.position, match.length)
                here += match.length
            else:
                write_literal(&writer, chains.base[here])
                here += 1
    return finish_writing(&writer, target)


cdef public int32_t pglz_fast_compress_signed(
    const uint8_t *source, int32_t size, uint8_t *target, const Strategy *strategy
) noexcept nogil:
    return pglz_fast_compress(source, size, target, strategy, True)


cdef public int32_t pglz_fast_compress_unsigned(
    const uint8_t *source, int32_t size, uint8_t *target, const Strategy *strategy
) noexcept nogil:
    return pglz_fast_compress(source, size, target, strategy, False)


ADDRESSES = {
    "pglz_fast_compress_signed": <uintptr_t>&pglz_fast_compress_signed,
    "pglz_fast_compress_unsigned": <uintptr_t>&pglz_fast_compress_unsigned,
}
