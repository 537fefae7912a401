# Decoding in batches, for streams of many short items: from the input to lists of matches.
#
# A first pass splits groups into literals and tags by table lookups, with no branch on the control
# bits. Vector passes then work out each match, and decode_batch_write.pxd writes them.

from libc.stdint cimport int16_t, uint8_t, uint16_t, uint32_t
from libc.string cimport memset

from pglz_format cimport LONG_MATCH, SHORTEST_MATCH
from simd cimport (
    add_to_words,
    as_computed,
    blend16,
    cache_aligned,
    copy8,
    count_ones,
    load16,
    load32,
    low_half,
    low_nibble_is_15,
    seldom,
    shuffle16,
    store16,
    store_u64,
    trailing_zeros,
    v16,
)

cdef enum:
    BATCH_INPUT = 4096
    BATCH_MATCHES = 1024
    LANES = 32  # Arrays are padded by this much, as passes read whole vectors and look back.
    SLOTS = LANES + BATCH_MATCHES + LANES
    NEAR = 64  # A source this close was only just stored, and loading it would have to wait.
    # A long tag costs `split_groups` a missed branch. It takes this much input to make up for one.
    LONG_TAG_DEBT = 128
    LARGEST_DEBT = 2 * LONG_TAG_DEBT

# By control byte, for a group whose tags have two bytes each.
cdef struct GroupShape:
    uint8_t tag_bytes[16]
    uint16_t literals_before[8]
    uint8_t literal_bytes[16]
    uint32_t tag_starts
    uint8_t padding[12]

cdef struct Shapes:
    cache_aligned alignment
    GroupShape groups[256]
    uint8_t ones_from_32[64]

# How many of a batch's matches have each trait that decides how it is best written.
cdef struct Census:
    size_t near
    size_t wide  # Too wide for 16 bytes, with the literals before them.

cdef struct Batch:
    uint16_t tag[SLOTS]
    uint16_t literals_before[SLOTS]
    int16_t length[SLOTS]
    int16_t run[SLOTS]  # Literals since the last match.
    int16_t distance[SLOTS]
    int16_t in_last[SLOTS]  # All ones if the source lies inside the match before.
    int16_t in_second_last[SLOTS]
    uint8_t third_byte[SLOTS]  # Means nothing unless the tag is long.
    uint8_t literals[BATCH_INPUT + 96]
    size_t matches
    size_t literal_count
    uint8_t *out


cdef inline void fill_shapes(Shapes *shapes) noexcept nogil:
    cdef int control, item, at, tags, literals
    cdef GroupShape *shape
    memset(shapes.ones_from_32 + 32, 255, 32)
    for control in range(256):
        shape = &shapes.groups[control]
        at = tags = literals = 0
        for item in range(8):
            if control >> item & 1:
                shape.tag_starts |= 1 << at
                shape.tag_bytes[2 * tags] = at + 1
                shape.tag_bytes[2 * tags + 1] = at
                shape.literals_before[tags] = literals
                tags += 1
                at += 2
            else:
                shape.literal_bytes[literals] = at
                literals += 1
                at += 1


cdef inline void start_batches(Batch *batch, uint8_t *out) noexcept nogil:
    memset(batch.literals_before, 0, 2 * LANES)
    memset(batch.length, 0, 2 * LANES)
    memset(batch.run, 0, 2 * LANES)
    batch.out = out


cdef inline const uint8_t *split_groups(
    const Shapes *shapes, Batch *batch, const uint8_t *at, const uint8_t *limit
) noexcept nogil:
    """Add groups that start before `limit`, until the batch is full or long tags come thickly.

    Returns where the next group starts.
    """
    cdef size_t matches = batch.matches, literals = batch.literal_count, control, tags, position
    cdef const uint8_t *in_debt_until = at
    cdef uint32_t long_starts, remaining, through_tag
    cdef const GroupShape *shape
    cdef v16 items
    while at < limit and matches <= BATCH_MATCHES - 8:
        control = at[0]
        if seldom(control | at[9] | at[18] == 0):
            copy8(batch.literals + literals, at + 1)
            copy8(batch.literals + literals + 8, at + 10)
            copy8(batch.literals + literals + 16, at + 19)
            literals += 24
            at += 27
            continue
        shape = <const GroupShape *>as_computed(&shapes.groups[control])
        items = load16(at + 1)
        long_starts = low_nibble_is_15(load32(at + 1))
        remaining = shape.tag_starts
        # Cut out each third byte, after which the group has the shape of its table.
        while seldom(long_starts & remaining):
            position = trailing_zeros(long_starts & remaining)
            through_tag = (long_starts & remaining) ^ ((long_starts & remaining) - 1)
            tags = count_ones(shape.tag_starts & through_tag)
            batch.third_byte[matches + tags - 1] = at[position + 3]
            at += 1
            items = blend16(items, load16(at + 1), load16(shapes.ones_from_32 + 30 - position))
            remaining &= ~through_tag
            long_starts >>= 1
            in_debt_until = max(in_debt_until, at) + LONG_TAG_DEBT
            if in_debt_until > at + LARGEST_DEBT:
                limit = at
        store_u64(
            batch.literals + literals, low_half(shuffle16(items, load16(shape.literal_bytes)))
        )
        store16(batch.tag + matches, shuffle16(items, load16(shape.tag_bytes)))
        store16(
            batch.literals_before + LANES + matches,
            add_to_words(load16(shape.literals_before), <uint16_t>literals),
        )
        tags = count_ones(control)
        matches += tags
        literals += 8 - tags
        # The 9 is added first, so that the next group waits for only one addition.
        at = <const uint8_t *>as_computed(at + 9) + tags
    batch.matches = matches
    batch.literal_count = literals
    return at


cdef inline size_t whole_vectors(Batch *batch) noexcept nogil:
    return (batch.matches + LANES - 1) & ~<size_t>(LANES - 1)


cdef inline Census measure_matches(Batch *batch) noexcept nogil:
    """Fill lengths, runs and distances."""
    cdef size_t index
    cdef int16_t length, third, distance, run, real, near_count = 0, wide_count = 0
    cdef int16_t matches = batch.matches, counter = 0
    cdef uint16_t tag
    for index in range(whole_vectors(batch)):
        tag = batch.tag[index]
        length = (tag >> 8 & 15) + SHORTEST_MATCH
        third = batch.third_byte[index]
        length += third if length == LONG_MATCH else 0
        distance = tag >> 12 << 8 | tag & 255
        run = batch.literals_before[LANES + index] - batch.literals_before[LANES + index - 1]
        batch.length[LANES + index] = length
        batch.run[LANES + index] = run
        batch.distance[index] = distance
        real = counter < matches
        near_count += real & (distance <= NEAR)
        wide_count += real & (<int16_t>(length + run) > 16)
        counter += 1
    return Census(near=near_count, wide=wide_count)


cdef inline size_t find_parents(Batch *batch) noexcept nogil:
    """Link each match whose source lies inside one of the two matches before it, and count them.

    It can then read where that match read, and need not wait for bytes just written.
    """
    cdef size_t index
    cdef int16_t length, first, second, linked = 0
    for index in range(LANES, LANES + whole_vectors(batch)):
        length = batch.length[index]
        first = batch.distance[index - LANES] - batch.run[index]
        second = first - batch.length[index - 1] - batch.run[index - 1]
        batch.in_last[index - LANES] = (
            -1 if (first >= length) & (first <= batch.length[index - 1]) else 0
        )
        batch.in_second_last[index - LANES] = (
            -1 if (second >= length) & (second <= batch.length[index - 2]) else 0
        )
        linked -= batch.in_last[index - LANES] | batch.in_second_last[index - LANES]
    return linked
