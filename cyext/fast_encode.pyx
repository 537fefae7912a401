"""pglz-fast, the compressor: PostgreSQL's bytes and refusals. Built once for each CPU path.

PostgreSQL tries the earlier positions in one bucket of a weak hash, nearest first, and settles for
less with each. Only those that share four bytes can match, so we chain positions by a strong hash,
ahead and in blocks. The others matter only by their number, which is counted where it decides.
This holds for strategies whose good match settles at 4 or more, as both of PostgreSQL's do.
"""

from libc.stdint cimport int32_t, uint8_t, uint16_t, uint32_t, uint64_t, uintptr_t
from libc.string cimport memset

from pglz_format cimport (
    FARTHEST_WRITTEN,
    LARGEST_HASH_TABLE,
    LITERALS_MARGIN,
    LONGEST_MATCH,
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
    write_literals,
    write_match,
)
from simd cimport load_u32, load_u64, seldom, store_u64, thread_scratch, trailing_zeros64

cdef enum:
    FIRST_POSITION = 4096  # So that an empty link, 0, is always too far away.
    RING = 8192
    BLOCK = 1024
    LOOK_AHEAD = 32
    SLIDE = 32768
    STRIDE = 8
    FINER = 4  # Our buckets for each of PostgreSQL's. A false candidate costs a missed branch.

cdef struct Chains:
    uint16_t newest[FINER * LARGEST_HASH_TABLE]
    uint16_t older[RING]
    uint16_t postgres_buckets[RING]
    uint8_t has_candidate[RING + 8]  # The last eight are always set, which ends a run there.
    uint16_t buckets[BLOCK]
    uint16_t good[LONGEST_MATCH]  # By candidates tried before: the length that ends the search.
    const uint8_t *base  # The byte of position p is base[p].
    const uint8_t *end
    const uint8_t *chained_to
    size_t settled  # From this many candidates on, `good` falls no further.
    size_t settled_good
    uint16_t mask
    bint signed_char

cdef struct Match:
    size_t length
    size_t position


cdef inline size_t older(Chains *chains, size_t position) noexcept nogil:
    return chains.older[position % RING]


cdef inline void list_good_lengths(Chains *chains, const Rules *rules) noexcept nogil:
    cdef uint32_t good = rules.good_match, drop = 1
    cdef size_t tried = 0
    while drop:
        chains.good[tried] = good
        drop = good * rules.good_drop_percent // 100
        good -= drop
        tried += 1
    chains.settled = tried - 1
    chains.settled_good = good


cdef inline bint is_good(Chains *chains, size_t length, size_t tried_before) noexcept nogil:
    return length >= chains.good[min(tried_before, chains.settled)]


cdef inline uint16_t strong_hash(const uint8_t *at) noexcept nogil:
    """In 16 bits throughout, so that a vector holds many."""
    cdef uint16_t mixed = at[0] * 0x9E37 + at[1] * 0x5BD1 + at[2] * 0xC2B3 + at[3] * 0x27D5
    return mixed >> 1


cdef inline void hash_block(
    Chains *chains, uint16_t *postgres_buckets, const uint8_t *at, size_t count, bint signed_char
) noexcept nogil:
    cdef uint16_t mask = chains.mask, finer_mask = FINER * (mask + 1) - 1
    cdef size_t index
    for index in range(count):
        postgres_buckets[index] = <uint16_t>hash_of_four(at + index, signed_char) & mask
    for index in range(count):
        chains.buckets[index] = strong_hash(at + index) & finer_mask


cdef inline uint16_t enter(Chains *chains, size_t bucket, size_t position) noexcept nogil:
    """Make a position the newest of its bucket, and return the one that was."""
    cdef uint16_t displaced = chains.newest[bucket]
    chains.newest[bucket] = <uint16_t>position
    return displaced


cdef inline void link_four(
    Chains *chains, uint16_t *links, const uint16_t *buckets, size_t position
) noexcept nogil:
    """With one store for the links, since a cache is slow to take stores of two bytes."""
    cdef uint64_t four_links = 0
    cdef int index
    for index in range(4):
        four_links |= <uint64_t>enter(chains, buckets[index], position + index) << 16 * index
    store_u64(links, four_links)


cdef inline void link_stride(
    Chains *chains, uint16_t *links, const uint16_t *buckets, size_t position
) noexcept nogil:
    cdef uint64_t first = load_u64(buckets), four_links
    if (first ^ load_u64(buckets + 4)) | (first ^ load_u64(buckets + 1)) == 0:
        # In a run of one byte, each position links to the one before.
        four_links = (position - 1) * 0x0001000100010001ULL + 0x0003000200010000ULL
        store_u64(links, four_links)
        store_u64(links + 4, four_links + 0x0004000400040004ULL)
        links[0] = enter(chains, buckets[0], position + STRIDE - 1)
    else:
        link_four(chains, links, buckets, position)
        link_four(chains, links + 4, buckets + 4, position + 4)


cdef void chain_block(Chains *chains) noexcept nogil:
    cdef const uint8_t *at = chains.chained_to
    cdef size_t left = chains.end - at, count = min(left, <size_t>BLOCK), index
    cdef size_t hashed = min(count, left - min(left, <size_t>3))
    cdef size_t position = at - chains.base
    cdef uint16_t *links = chains.older + position % RING
    cdef uint16_t *postgres_buckets = chains.postgres_buckets + position % RING
    if chains.signed_char:
        hash_block(chains, postgres_buckets, at, hashed, True)
    else:
        hash_block(chains, postgres_buckets, at, hashed, False)
    for index in range(hashed, count):
        postgres_buckets[index] = as_char(at[index], chains.signed_char) & chains.mask
        links[index] = <uint16_t>(position + index - 1)  # This gives them a candidate.
    index = 0
    while index + STRIDE <= hashed:
        link_stride(chains, links + index, chains.buckets + index, position + index)
        index += STRIDE
    for index in range(index, hashed):
        links[index] = enter(chains, chains.buckets[index], position + index)
    cdef uint8_t *has_candidate = chains.has_candidate + position % RING
    cdef uint16_t farthest = position - FARTHEST_WRITTEN
    for index in range(count):
        has_candidate[index] = links[index] >= farthest
        farthest += 1
    chains.chained_to = at + count


cdef void slide(Chains *chains) noexcept nogil:
    """Renumber the positions before they outgrow 16 bits."""
    cdef int index
    for index in range(FINER * LARGEST_HASH_TABLE):
        chains.newest[index] -= min(chains.newest[index], <uint16_t>SLIDE)
    for index in range(RING):
        chains.older[index] -= min(chains.older[index], <uint16_t>SLIDE)
    chains.base += SLIDE


cdef inline uint16_t count_equal(
    const uint16_t *values, size_t size, uint16_t value
) noexcept nogil:
    cdef uint16_t count = 0
    cdef size_t index
    for index in range(size):
        count += values[index] == value
    return count


cdef size_t candidates_between(
    Chains *chains, size_t here, size_t start, size_t end
) noexcept nogil:
    """How many positions from `start` to before `end` PostgreSQL would try for `here`."""
    cdef uint16_t bucket = chains.postgres_buckets[here % RING]
    cdef size_t unwrapped = min(end - start, RING - start % RING)
    return (
        count_equal(chains.postgres_buckets + start % RING, unwrapped, bucket)
        + count_equal(chains.postgres_buckets, end - start - unwrapped, bucket)
    )


cdef Match search_last_bytes(Chains *chains, size_t here, size_t farthest) noexcept nogil:
    """With three bytes left, buckets go by one byte, and no length is good enough to stop."""
    cdef uint16_t bucket = chains.postgres_buckets[here % RING]
    cdef size_t position = here
    if chains.base + here + 3 > chains.end or not candidates_between(chains, here, farthest, here):
        return Match(0, 0)
    while position > farthest:
        position -= 1
        if chains.postgres_buckets[position % RING] == bucket:
            if common_length(chains.base + here, chains.base + position, chains.end) == 3:
                return Match(3, position)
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


cdef inline bint is_longest(Chains *chains, size_t here, size_t length) noexcept nogil:
    """True if the last four bytes of any longer match are known to occur nowhere in the window."""
    cdef size_t tail = here + length - 3
    return chains.base + tail < chains.chained_to and not chains.has_candidate[tail % RING]


cdef inline Match search(Chains *chains, size_t here, size_t farthest) noexcept nogil:
    cdef const uint8_t *base = chains.base
    cdef size_t possible = min(<size_t>(chains.end - base) - here, <size_t>LONGEST_MATCH)
    cdef size_t position = older(chains, here), length
    cdef size_t tried = 0  # A lower bound on PostgreSQL's candidates before its latest one.
    cdef size_t counted = 0, counted_to = here  # It tries exactly this many from `counted_to` on.
    cdef Match best
    if seldom(possible < 4):
        return search_last_bytes(chains, here, farthest)
    # Positions in one of PostgreSQL's buckets never share exactly three bytes.
    while load_u32(base + position) != load_u32(base + here):
        position = older(chains, position)
        if position < farthest:
            return Match(0, 0)
    best = Match(common_length(base + here, base + position, chains.end), position)
    # A match this short never stops the search, so the number of candidates does not matter.
    while best.length < chains.settled_good and best.length < possible:
        position = skip_to_longer(chains, here, farthest, best.length)
        if position == 0:
            return best
        best = Match(common_length(base + here, base + position, chains.end), position)
    if is_longest(chains, here, best.length):
        return best
    while best.length < possible and not is_good(chains, best.length, tried):
        position = older(chains, position)
        if position < farthest:
            break
        tried += chains.postgres_buckets[position % RING] == chains.postgres_buckets[here % RING]
        if load_u32(base + position + best.length - 3) != load_u32(base + here + best.length - 3):
            continue
        length = common_length(base + here, base + position, chains.end)
        if length > best.length:
            counted += candidates_between(chains, here, position + 1, counted_to)
            counted_to = position + 1
            if is_good(chains, best.length, counted - 1):
                break
            best, tried = Match(length, position), counted
            if is_longest(chains, here, length):
                break
    return best


cdef inline size_t sure_literals(Chains *chains, size_t here) noexcept nogil:
    """How many of the next seven positions come before the first that may match."""
    return trailing_zeros64(load_u64(chains.has_candidate + here % RING) | 1ULL << 56) // 8


cdef int32_t pglz_fast_compress(
    const uint8_t *source, int32_t size, uint8_t *target, const Strategy *strategy,
    bint signed_char,
) noexcept nogil:
    cdef Chains *chains = <Chains *>thread_scratch(sizeof(Chains))
    cdef Rules rules
    cdef Writer writer
    cdef Match match
    cdef size_t here = FIRST_POSITION, stop, farthest, run
    if not derive_rules(strategy, size, &rules):
        return -1
    writer = start_writing(target, &rules)
    memset(chains.newest, 0, FINER * (rules.hash_mask + 1) * sizeof(uint16_t))
    chains.base = source - FIRST_POSITION
    chains.end = source + size
    chains.chained_to = source
    memset(chains.has_candidate + RING, True, 8)
    chains.mask = rules.hash_mask
    chains.signed_char = signed_char
    list_good_lengths(chains, &rules)
    while chains.base + here < chains.end:
        if here >= SLIDE + RING:
            slide(chains)
            here -= SLIDE
        chain_block(chains)
        stop = chains.chained_to - chains.base
        if chains.chained_to < chains.end:
            stop -= LOOK_AHEAD
        while here < stop:
            if seldom(writer.at >= writer.give_up_at):
                return -1
            if chains.has_candidate[here % RING]:
                farthest = max(here - FARTHEST_WRITTEN, <size_t>FIRST_POSITION)
                match = search(chains, here, farthest)
                if match.length:
                    write_match(&writer, here - match.position, match.length)
                    here += match.length
                    continue
            write_literal(&writer, chains.base[here])
            here += 1
            if chains.has_candidate[here % RING]:
                continue
            if here + LITERALS_MARGIN <= stop and writer.give_up_at - writer.at > LITERALS_MARGIN:
                run = sure_literals(chains, here)
                write_literals(&writer, chains.base + here, run)
                here += run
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
