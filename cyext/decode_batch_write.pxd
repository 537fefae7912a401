# Decoding in batches: from the lists of matches to the output.
#
# One blended store writes a match and the literals before it, since overlapping stores are what a
# decoder waits for.

from libc.stdint cimport int16_t, uint8_t, uint16_t, uint32_t
from libc.string cimport memcpy

from decode_batch cimport LANES, Batch, Shapes, whole_vectors
from decode_groups cimport CORRUPT, FULL, GOING, Outcome
from match_copy cimport APART_MARGIN, Patterns, copy_apart, copy_repeating, copy_within
from simd cimport (
    blend16,
    blend32,
    copy32,
    load16,
    load32,
    load_u32,
    load_u64,
    seldom,
    store16,
    store32,
    v16,
)

cdef enum:
    SPECIAL = 0x8000

# What a loop does so as not to wait for bytes that it has only just stored.
cdef enum Shortcut:
    NO_SHORTCUT
    FOLLOW_PARENTS
    REPEAT_PAIRS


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


cdef inline bint repeats_in_pairs(Batch *batch, size_t index) noexcept nogil:
    """Whether three pairs of matches from here on are alike, as in a page of small tuples."""
    cdef const uint16_t *tags = batch.tag + index
    cdef const int16_t *runs = batch.run + LANES + index
    return (load_u64(tags) ^ load_u64(tags + 2)) | (load_u64(runs) ^ load_u64(runs + 2)) == 0


cdef inline bint is_mostly_pairs(Batch *batch) noexcept nogil:
    cdef size_t eighth, found = 0
    for eighth in range(1, 8):
        found += repeats_in_pairs(batch, batch.matches * eighth // 8)
    return found >= 4


cdef inline bint is_plain_pair(Batch *batch, size_t index, size_t written) noexcept nogil:
    """Whether this match and the next are neither special nor reach back before the output."""
    if index + 2 > batch.matches:
        return False
    cdef size_t farther = max(<uint16_t>batch.distance[index], <uint16_t>batch.distance[index + 1])
    return farther < SPECIAL and farther <= written


cdef inline size_t write_pairs(
    const Shapes *shapes, Batch *batch, size_t first, uint8_t *out, uint8_t *last_store
) noexcept nogil:
    """Write a plain pair of narrow matches and all like it that follow. Returns how many pairs."""
    cdef const uint16_t *tags = batch.tag + first
    cdef const int16_t *runs = batch.run + LANES + first
    cdef const int16_t *lengths = batch.length + LANES + first
    cdef const uint8_t *literals = batch.literals + batch.literals_before[LANES + first - 1]
    cdef uint32_t same_tags = load_u32(tags), same_runs = load_u32(runs)
    cdef size_t left_run = runs[0], both_runs = left_run + runs[1]
    cdef size_t left_span = left_run + lengths[0], span = left_span + runs[1] + lengths[1]
    cdef size_t left_distance = batch.distance[first], right_distance = batch.distance[first + 1]
    # A match that copies the last one like itself can keep reading in one place.
    cdef size_t period = left_span if tags[0] == tags[1] and runs[0] == runs[1] else span
    cdef size_t left_step = 0 if left_distance == period else span
    cdef size_t right_step = 0 if right_distance == period else span
    cdef const uint8_t *left = out - left_distance
    cdef const uint8_t *right = out + left_span - right_distance
    cdef v16 left_mask = load16(shapes.ones_from_32 + 32 - runs[0])
    cdef v16 right_mask = load16(shapes.ones_from_32 + 32 - runs[1])
    cdef size_t room = last_store - out
    cdef size_t pair = 0, pairs = min((batch.matches - first) // 2, room // span + 1)
    while pair < pairs:
        if load_u32(tags + 2 * pair) != same_tags or load_u32(runs + 2 * pair) != same_runs:
            break
        store16(out, blend16(load16(literals), load16(left), left_mask))
        store16(out + left_span, blend16(load16(literals + left_run), load16(right), right_mask))
        out += span
        literals += both_runs
        left += left_step
        right += right_step
        pair += 1
    return pair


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
    int width, Shortcut shortcut,
) noexcept nogil:
    cdef uint8_t *base = batch.out  # Literal n goes to base + n; each match moves it on.
    cdef uint8_t *last_store = end - 32
    cdef uint8_t *out
    cdef const uint8_t *source
    cdef const uint8_t *mask
    cdef size_t index = 0, taken = 0, before, length, distance, pairs
    cdef Py_ssize_t marked, last_distance = 0, second_last_distance = 0
    cdef Outcome outcome
    mark_special(batch, width)
    while True:
        out = base + taken
        if shortcut == REPEAT_PAIRS and repeats_in_pairs(batch, index):
            if out <= last_store and is_plain_pair(batch, index, out - start):
                pairs = write_pairs(shapes, batch, index, out, last_store)
                base += pairs * (batch.length[LANES + index] + batch.length[LANES + index + 1])
                index += 2 * pairs
                taken = batch.literals_before[LANES + index - 1]
                continue
        before = batch.literals_before[LANES + index]
        length = <uint16_t>batch.length[LANES + index]
        marked = batch.distance[index]
        if seldom(marked < 0):
            if index == batch.matches:
                break
            distance = marked & (SPECIAL - 1)
        else:
            distance = marked
        if shortcut == FOLLOW_PARENTS:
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
