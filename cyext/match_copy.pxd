# Ways to copy a match. The quick ones write past its end, within a margin that callers keep.

from libc.stdint cimport uint8_t, uintptr_t
from libc.string cimport memcpy, memset

from simd cimport (
    HAS_SHUFFLE,
    copy16,
    copy32,
    load16,
    load32,
    shuffle32,
    store32,
    v32,
)
from simd64 cimport HAS_WIDE_VECTORS, load64, store64

cdef enum:
    REPEAT_MARGIN = 32
    APART_MARGIN = 64

cdef struct Patterns:
    uint8_t indexes[17][64]  # By distance: byte i of the output is byte i % distance.
    uint8_t step[17]  # By distance: its largest multiple within 32.


cdef inline void fill_patterns(Patterns *patterns) noexcept nogil:
    cdef int distance, index
    for distance in range(1, 17):
        patterns.step[distance] = 32 // distance * distance
        for index in range(64):
            patterns.indexes[distance][index] = index % distance


cdef inline void copy_apart(uint8_t *out, const uint8_t *source, size_t length) noexcept nogil:
    """For a match that does not overlap its source. Writes up to APART_MARGIN past it."""
    cdef size_t done = 128
    if length <= 32:  # A wide store that overlaps the one before costs more than two narrow ones.
        copy16(out, source)
        copy16(out + 16, source + 16)
        return
    if HAS_WIDE_VECTORS:
        store64(out, load64(source))
        if length > 64:
            store64(out + 64, load64(source + 64))
            while done < length:
                store64(out + done, load64(source + done))
                done += 64
        return
    copy32(out, source)
    copy32(out + 32, source + 32)
    if length > 64:
        copy32(out + 64, source + 64)
        copy32(out + 96, source + 96)
        while done < length:
            copy32(out + done, source + done)
            done += 32


cdef inline v32 short_pattern(
    const Patterns *patterns, const uint8_t *out, size_t distance
) noexcept nogil:
    return shuffle32(load16(out - distance), load32(patterns.indexes[distance]))


cdef inline void copy_repeating(
    const Patterns *patterns, uint8_t *out, size_t distance, size_t length
) noexcept nogil:
    """For any match. Writes up to REPEAT_MARGIN past it."""
    cdef uint8_t *end = out + length
    cdef size_t step = distance
    cdef v32 pattern
    if distance > 32:
        while out < end:
            copy32(out, out - distance)
            out += 32
        return
    if distance == 1 and not HAS_SHUFFLE:
        memset(out, (out - 1)[0], length)
        return
    if distance <= 16 and HAS_SHUFFLE:
        pattern = short_pattern(patterns, out, distance)
        step = patterns.step[distance]
    else:
        pattern = load32(out - distance)
    while out < end:
        store32(out, pattern)
        out += step


cdef inline void copy_run(
    const Patterns *patterns, uint8_t *out, size_t distance, size_t length
) noexcept nogil:
    """For a repeat of 512 bytes or more. Writes nothing past it."""
    cdef uint8_t *end = out + length
    cdef const uint8_t *source = out - distance
    cdef size_t skew
    cdef v32 pattern
    if HAS_SHUFFLE and distance <= 16 and distance & (distance - 1) == 0:
        # The pattern divides a vector, so one rotation of it serves all aligned stores.
        store32(out, short_pattern(patterns, out, distance))
        skew = 32 - (<uintptr_t>out & 31)
        pattern = shuffle32(load16(source), load32(patterns.indexes[distance] + skew))
        out += skew
        while out + 128 <= end:
            store32(out, pattern)
            store32(out + 32, pattern)
            store32(out + 64, pattern)
            store32(out + 96, pattern)
            out += 128
        while out + 32 <= end:
            store32(out, pattern)
            out += 32
        copy32(end - 32, source + distance + (length & (distance - 1)))
        return
    if distance < 256:
        skew = 256 // distance * distance
        copy_repeating(patterns, out, distance, skew)
        out += skew
    while out < end:
        length = min(out - source, end - out)
        memcpy(out, source, length)
        out += length


cdef inline void copy_within(
    const Patterns *patterns, uint8_t *out, size_t distance, size_t length, size_t room
) noexcept nogil:
    """For any match. Touches nothing from `out + room` on."""
    cdef uint8_t *end = out + length
    if length >= 512:
        copy_run(patterns, out, distance, length)
        return
    if length + REPEAT_MARGIN <= room:
        copy_repeating(patterns, out, distance, length)
    elif distance >= length:
        memcpy(out, out - distance, length)
    elif distance == 1:
        memset(out, (out - 1)[0], length)
    else:
        if room > REPEAT_MARGIN:
            copy_repeating(patterns, out, distance, room - REPEAT_MARGIN)
            out += room - REPEAT_MARGIN
        while out < end:
            out[0] = (out - distance)[0]
            out += 1
