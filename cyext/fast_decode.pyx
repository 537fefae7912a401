"""pglz-fast, the decoder. Built once for each CPU path.

Three loops share the work: batches for streams of short items, group by group for streams of long
matches, and item by item for the last bytes, where no margin is left.
"""

from libc.stdint cimport int32_t, uint8_t, uint32_t, uint64_t, uintptr_t

from decode_batch cimport (
    BATCH_INPUT,
    CORRUPT,
    FULL,
    GOING,
    GROUP_MARGIN,
    Batch,
    Outcome,
    Shapes,
    fill_shapes,
    find_parents,
    measure_matches,
    split_groups,
    start_batches,
    write_batch,
)
from match_copy cimport (
    APART_MARGIN,
    Patterns,
    copy_apart,
    copy_repeating,
    copy_within,
    fill_patterns,
)
from pglz_format cimport LONG_MATCH, SHORTEST_MATCH, flag
from simd cimport HAS_SHUFFLE, copy8, copy16, load_u16, seldom, trailing_zeros64

cdef enum:
    NO_ITEMS = 1  # Control bits sit below a marker bit, so this is a used-up control byte.
    GROUP_OUTPUT_MARGIN = 8 * LONG_MATCH + APART_MARGIN
    SMALLEST_FOR_BATCHES = 400
    # A stream's ratio says what its items are like, and so which loop suits it.
    PHRASE_RATIO = 4
    ROW_RATIO = 8
    RUN_RATIO = 40

cdef struct Progress:
    const uint8_t *at
    const uint8_t *source_end
    uint8_t *start
    uint8_t *out
    uint8_t *end
    uint32_t control

cdef struct Earlier:
    const uint8_t *target
    const uint8_t *source
    size_t length

cdef Patterns patterns
cdef Shapes shapes


cdef public void pglz_prepare() noexcept nogil:
    """Fill the tables. In a server, the loader runs this."""
    fill_patterns(&patterns)
    fill_shapes(&shapes)


pglz_prepare()


cdef inline size_t tag_distance(const uint8_t *tag) noexcept nogil:
    return (<size_t>tag[0] & 0xF0) << 4 | tag[1]


cdef Outcome decode_items(Progress *progress) noexcept nogil:
    cdef const uint8_t *at = progress.at
    cdef const uint8_t *source_end = progress.source_end
    cdef uint8_t *out = progress.out
    cdef uint8_t *end = progress.end
    cdef uint32_t control = progress.control, tag
    cdef size_t length, distance, room
    while at < source_end and out < end:
        if control == NO_ITEMS:
            control = at[0] | 256
            at += 1
        elif not control & 1:
            if source_end - at >= 8 and end - out >= 8:
                length = trailing_zeros64(control)
                copy8(out, at)
            else:
                length = 1
                out[0] = at[0]
            at += length
            out += length
            control >>= length
        else:
            length = (at[0] & 15) + SHORTEST_MATCH
            if seldom(source_end - at < 2 + (length == LONG_MATCH)):
                return CORRUPT
            distance = tag_distance(at)
            if seldom(distance - 1 >= <size_t>(out - progress.start)):
                return CORRUPT
            room = end - out
            control >>= 1
            if length == LONG_MATCH:
                tag = load_u16(at)
                length += at[2]
                at += 3
                # Long tags in a row with one distance are one long repeat.
                while length < room and source_end - at >= 3:
                    if control == NO_ITEMS:
                        control = at[0] | 256
                        at += 1
                    elif control & 1 and load_u16(at) == tag:
                        length += LONG_MATCH + at[2]
                        at += 3
                        control >>= 1
                    else:
                        break
            else:
                at += 2
            length = min(length, room)
            if length <= 16 <= room and distance >= length:
                copy16(out, out - distance)
            else:
                copy_within(&patterns, out, distance, length, room)
            out += length
    progress.at = at
    progress.out = out
    return GOING


cdef inline const uint8_t *follow(
    Earlier *earlier, const uint8_t *target, const uint8_t *source, size_t length
) noexcept nogil:
    """Rows repeat the row before. Reading where that one read spares the wait for its stores."""
    if source == earlier.target and length <= earlier.length:
        source = earlier.source
    earlier[0] = Earlier(target, source, length)
    return source


cdef void repeat(uint8_t *target, const uint8_t *source, size_t length) noexcept nogil:
    """This rare case is kept out of line, so that it takes no registers from `decode_groups`."""
    copy_repeating(&patterns, target, target - source, length)


cdef inline Outcome decode_groups(Progress *progress, bint follow_short) noexcept nogil:
    # Item n of the open group is at `at + n` and goes to `out + n`; each match moves both on.
    cdef const uint8_t *at = progress.at
    cdef const uint8_t *last_group = progress.source_end - GROUP_MARGIN
    cdef uint8_t *out = progress.out
    cdef uint8_t *last_out = progress.end - GROUP_OUTPUT_MARGIN
    cdef uint8_t *start = progress.start
    cdef uint8_t *target
    cdef const uint8_t *source
    cdef uint64_t control
    cdef size_t item, length, distance
    cdef bint third_byte
    cdef Earlier long_match = Earlier(NULL, NULL, 0), short_match = long_match
    while at < last_group and out < last_out:
        control = at[0]
        at += 1
        copy8(out, at)
        while control:
            item = trailing_zeros64(control)
            target = out + item
            length = (at[item] & 15) + SHORTEST_MATCH
            distance = tag_distance(at + item)
            source = target - distance
            if seldom(distance - 1 >= <size_t>(target - start)):
                return CORRUPT
            if length > 16:
                third_byte = length == LONG_MATCH
                if third_byte:
                    length += at[item + 2]
                if seldom(target + length >= last_out):
                    progress.at = at + item
                    progress.out = target
                    progress.control = <uint32_t>((control | 256) >> item)
                    return GOING
                if third_byte:
                    at += 1
                if seldom(distance < length):
                    repeat(target, source, length)
                else:
                    copy_apart(target, follow(&long_match, target, source, length), length)
            elif seldom(distance < length):
                repeat(target, source, length)
            else:
                if follow_short:
                    source = follow(&short_match, target, source, length)
                copy16(target, source)
            copy8(target + length, at + item + 2)
            at += 1
            out += length - 1
            control &= control - 1
        at += 8
        out += 8
    progress.at = at
    progress.out = out
    return GOING


cdef Outcome decode_phrases(Progress *progress) noexcept nogil:
    return decode_groups(progress, False)


cdef Outcome decode_rows(Progress *progress) noexcept nogil:
    return decode_groups(progress, True)


cdef const uint8_t *split_batch(
    Batch *batch, const uint8_t *at, const uint8_t *limit
) noexcept nogil:
    return split_groups(&shapes, batch, at, limit)


cdef Outcome write_scattered(Batch *batch, uint8_t *start, uint8_t *end) noexcept nogil:
    return write_batch(&shapes, &patterns, batch, start, end, 32, False)


cdef Outcome write_near_wide(Batch *batch, uint8_t *start, uint8_t *end) noexcept nogil:
    return write_batch(&shapes, &patterns, batch, start, end, 32, True)


cdef Outcome write_near_narrow(Batch *batch, uint8_t *start, uint8_t *end) noexcept nogil:
    return write_batch(&shapes, &patterns, batch, start, end, 16, True)


cdef Outcome decode_batches(Progress *progress) noexcept nogil:
    cdef Batch batch
    cdef const uint8_t *at = progress.at
    cdef const uint8_t *last_group = progress.source_end - GROUP_MARGIN
    cdef size_t near, wide, wanted
    cdef Outcome outcome = GOING
    start_batches(&batch, progress.out)
    while at < last_group and outcome == GOING:
        wanted = min(last_group - at, progress.end - batch.out, <Py_ssize_t>BATCH_INPUT)
        at = split_batch(&batch, at, at + wanted)
        measure_matches(&batch, &near, &wide)
        if 3 * near < batch.matches:
            outcome = write_scattered(&batch, progress.start, progress.end)
            continue
        find_parents(&batch)
        if 16 * wide < batch.matches:
            outcome = write_near_narrow(&batch, progress.start, progress.end)
        else:
            outcome = write_near_wide(&batch, progress.start, progress.end)
    progress.at = at
    progress.out = batch.out
    return outcome


cdef public int32_t pglz_fast_decompress(
    const uint8_t *source, int32_t size, uint8_t *target, int32_t raw_size, flag check_complete
) noexcept nogil:
    cdef Progress progress = Progress(
        at=source, source_end=source + size, start=target, out=target, end=target + raw_size,
        control=NO_ITEMS,
    )
    cdef Outcome outcome = GOING
    if HAS_SHUFFLE and size >= SMALLEST_FOR_BATCHES and 0 < raw_size // PHRASE_RATIO < size:
        outcome = decode_batches(&progress)
    elif raw_size > GROUP_OUTPUT_MARGIN and size > max(GROUP_MARGIN, raw_size // RUN_RATIO):
        outcome = (decode_phrases if raw_size // ROW_RATIO < size else decode_rows)(&progress)
    if outcome == FULL:  # A batch never takes the last bytes, so input is left over.
        return -1 if check_complete else raw_size
    if outcome == CORRUPT or decode_items(&progress) == CORRUPT:
        return -1
    if check_complete and (progress.at != progress.source_end or progress.out != progress.end):
        return -1
    return <int32_t>(progress.out - target)


ADDRESSES = {"pglz_fast_decompress": <uintptr_t>&pglz_fast_decompress}
