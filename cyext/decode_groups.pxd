# Decoding straight from the stream: group by group within safety margins, or item by item.

from libc.stdint cimport uint8_t, uint32_t, uint64_t

from match_copy cimport APART_MARGIN, Patterns, copy_apart, copy_within
from pglz_format cimport LONG_MATCH, SHORTEST_MATCH
from simd cimport copy8, copy16, count_ones, load_u16, seldom, trailing_zeros64

cdef enum:
    NO_ITEMS = 1  # Control bits sit below a marker bit, so this is a used-up control byte.
    GROUP_MARGIN = 33  # A control byte and the vector that is loaded after it.
    GROUP_OUTPUT_MARGIN = 8 * LONG_MATCH + APART_MARGIN
    OPENING_MATCHES = 4

cdef enum Outcome:
    GOING
    FULL
    CORRUPT
    LIKE_THE_LAST  # Where an UNTIL_REPEAT walk stops.

cdef enum Walk:
    TO_THE_MARGIN
    UNTIL_REPEAT  # Up to a group that begins like the one before.
    OPENING  # Only the start of the stream, while it is almost all literals.

ctypedef void (*Repeat)(uint8_t *target, const uint8_t *source, size_t length) noexcept nogil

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


cdef inline size_t tag_distance(const uint8_t *tag) noexcept nogil:
    return (<size_t>tag[0] & 0xF0) << 4 | tag[1]


cdef inline Outcome walk_items(const Patterns *patterns, Progress *progress) noexcept nogil:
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
                copy_within(patterns, out, distance, length, room)
            out += length
    progress.at = at
    progress.out = out
    return GOING


cdef inline const uint8_t *follow(
    Earlier *earlier, const uint8_t *target, const uint8_t *source, size_t length
) noexcept nogil:
    """Where to read a match. If it copies the last match, it may as well read what that one read,
    and then need not wait for bytes that are still being stored.
    """
    if source == earlier.target and length <= earlier.length:
        source = earlier.source
    earlier[0] = Earlier(target, source, length)
    return source


cdef inline Outcome walk_groups(Progress *progress, Repeat repeat, Walk walk) noexcept nogil:
    # Item n of the open group is at `at + n` and goes to `out + n`; each match moves both on.
    cdef const uint8_t *at = progress.at
    cdef const uint8_t *last_group = progress.source_end - GROUP_MARGIN
    cdef uint8_t *out = progress.out
    cdef uint8_t *last_out = progress.end - GROUP_OUTPUT_MARGIN
    cdef uint8_t *start = progress.start
    cdef uint8_t *target
    cdef const uint8_t *source
    cdef uint64_t control, beginning, last_beginning = 0
    cdef Outcome outcome = GOING
    cdef size_t item, length, distance
    cdef bint third_byte
    cdef Earlier long_match = Earlier(NULL, NULL, 0)
    cdef Py_ssize_t matches_left = OPENING_MATCHES
    while at < last_group and out < last_out:
        control = at[0]
        if walk == UNTIL_REPEAT and control:
            beginning = control << 16 | load_u16(at + 1 + trailing_zeros64(control))
            if beginning == last_beginning:
                outcome = LIKE_THE_LAST
                break
            last_beginning = beginning
        if walk == OPENING and control:
            matches_left -= count_ones(control)
            if matches_left < 0:
                break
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
                copy16(target, source)
            copy8(target + length, at + item + 2)
            at += 1
            out += length - 1
            control &= control - 1
        at += 8
        out += 8
    progress.at = at
    progress.out = out
    return outcome
