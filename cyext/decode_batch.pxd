# Decoding in batches, for streams of many short items.
#
# A first pass splits groups into literals and tags by table lookups, with no branch on the control
# bits. Vector passes then work out each match. The last pass writes a match and the literals
# before it with one blended store, since overlapping stores are what a decoder waits for.

from libc.stdint cimport int16_t, uint8_t, uint16_t, uint32_t
from libc.string cimport memcpy, memset

from decode_groups cimport CORRUPT, FULL, GOING, Outcome
from match_copy cimport APART_MARGIN, Patterns, copy_apart, copy_repeating, copy_within
from simd cimport (
    add_to_words,
    as_computed,
    blend16,
    blend32,
    copy8,
    copy32,
    count_ones,
    load16,
    load32,
    low_half,
    low_nibble_is_15,
    seldom,
    shuffle16,
    store16,
    store32,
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
    SPECIAL = 0x8000

# By control byte, for a group whose tags have two bytes each.
cdef struct GroupShape:
    uint8_t tag_bytes[16]
    uint16_t literals_before[8]
    uint8_t literal_bytes[16]
    uint32_t tag_starts
    uint8_t padding[12]

cdef struct Shapes:
    GroupShape groups[256]
    uint8_t ones_from_32[64]

cdef struct Batch:
    uint16_t tag[SLOTS]
    uint16_t literals_before[SLOTS]
    int16_t length[SLOTS]
    int16_t run[SLOTS]  # Literals since the last match.
    int16_t distance[SLOTS]
    int16_t in_last[SLOTS]  # All ones if the source lies inside the match before.
    int16_t in_second_last[SLOTS]
    uint8_t third_byte[SLOTS]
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
    """Take whole groups that start before `limit`. Returns where the next one starts."""
    cdef size_t matches = 0, literals = 0, control, tags, position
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
        store_u64(batch.third_byte + matches, 0)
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


cdef inline void measure_matches(Batch *batch, size_t *near, size_t *wide) noexcept nogil:
    """Fill lengths, runs and distances; count near matches and those too wide for 16 bytes."""
    cdef size_t index
    cdef int16_t length, distance, run, real, near_count = 0, wide_count = 0
    cdef int16_t matches = batch.matches, counter = 0
    cdef uint16_t tag
    for index in range(whole_vectors(batch)):
        tag = batch.tag[index]
        length = (tag >> 8 & 15) + 3 + batch.third_byte[index]
        distance = tag >> 12 << 8 | tag & 255
        run = batch.literals_before[LANES + index] - batch.literals_before[LANES + index - 1]
        batch.length[LANES + index] = length
        batch.run[LANES + index] = run
        batch.distance[index] = distance
        real = counter < matches
        near_count += real & (distance <= NEAR)
        wide_count += real & (<int16_t>(length + run) > 16)
        counter += 1
    near[0] = near_count
    wide[0] = wide_count


cdef inline void find_parents(Batch *batch) noexcept nogil:
    """Link each match whose source lies inside one of the two matches before it.

    It can then read where that match read, and need not wait for bytes just written.
    """
    cdef size_t index
    cdef int16_t length, first, second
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


cdef inline void mark_special(Batch *batch, int16_t width) noexcept nogil:
    """Mark what one blended store cannot write, and the end."""
    cdef size_t index
    cdef int16_t span
    for index in range(whole_vectors(batch)):
        span = batch.length[LANES + index] + batch.run[LANES + index]
        batch.distance[index] |= (
            <int16_t>SPECIAL if (span > width) | (span > batch.distance[index]) else 0
        )
    batch.distance[batch.matches] = <int16_t>SPECIAL


cdef inline Outcome write_last_bytes(
    const Patterns *patterns, uint8_t *out, const uint8_t *literals, size_t run, size_t distance,
    size_t length, uint8_t *start, uint8_t *end,
) noexcept nogil:
    if run >= <size_t>(end - out):
        memcpy(out, literals, end - out)
        return FULL
    memcpy(out, literals, run)
    out += run
    if length == 0:
        return GOING
    if distance - 1 >= <size_t>(out - start):
        return CORRUPT
    copy_within(patterns, out, distance, min(length, <size_t>(end - out)), end - out)
    return FULL if length >= <size_t>(end - out) else GOING


cdef inline Outcome write_batch(
    const Shapes *shapes, const Patterns *patterns, Batch *batch, uint8_t *start, uint8_t *end,
    int width, bint follow_parents,
) noexcept nogil:
    cdef uint8_t *base = batch.out  # Literal n goes to base + n; each match moves it on.
    cdef uint8_t *last_store = end - 32
    cdef uint8_t *out
    cdef const uint8_t *source
    cdef const uint8_t *mask
    cdef size_t index = 0, taken = 0, before, length, distance
    cdef Py_ssize_t marked, last_distance = 0, second_last_distance = 0
    cdef Outcome outcome
    mark_special(batch, width)
    while True:
        out = base + taken
        before = batch.literals_before[LANES + index]
        length = <uint16_t>batch.length[LANES + index]
        marked = batch.distance[index]
        if seldom(marked < 0):
            if index == batch.matches:
                break
            distance = marked & (SPECIAL - 1)
        else:
            distance = marked
        if follow_parents:
            distance += second_last_distance & batch.in_second_last[index]
            distance += last_distance & batch.in_last[index]
            second_last_distance, last_distance = last_distance, distance
        source = out - distance
        if not seldom(marked < 0 or out > last_store or source < start):
            mask = shapes.ones_from_32 + 32 + taken - before
            if width == 16:
                store16(out, blend16(load16(batch.literals + taken), load16(source), load16(mask)))
            else:
                store32(out, blend32(load32(batch.literals + taken), load32(source), load32(mask)))
        elif seldom(base + before + length + APART_MARGIN > end):
            outcome = write_last_bytes(
                patterns, out, batch.literals + taken, before - taken, distance, length, start, end
            )
            if outcome != GOING:
                return outcome
        else:
            while True:
                copy32(base + taken, batch.literals + taken)
                taken += 32
                if taken >= before:
                    break
            out = base + before
            if seldom(distance - 1 >= <size_t>(out - start)):
                return CORRUPT
            if distance < length:
                copy_repeating(patterns, out, distance, length)
            else:
                copy_apart(out, out - distance, length)
        base += length
        taken = before
        index += 1
    batch.out = base + batch.literal_count
    return write_last_bytes(
        patterns, out, batch.literals + taken, batch.literal_count - taken, 0, 0, start, end
    )
