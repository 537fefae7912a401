"""The decoders that PostgreSQL has shipped or discussed: one routine, specialised by a constant."""

from libc.stdint cimport int32_t, uint8_t, uint32_t, uintptr_t
from libc.string cimport memcpy

from pglz_format cimport LONG_MATCH, LONGEST_MATCH, SHORTEST_MATCH, flag
from simd cimport seldom


cdef inline int32_t pglz_classic_decompress(
    const uint8_t *source, int32_t source_size, uint8_t *target, int32_t raw_size,
    bint check_complete, int32_t memcpy_from,
) noexcept nogil:
    """Matches of `memcpy_from` bytes or more are copied by memcpy, the rest byte by byte."""
    cdef const uint8_t *source_end = source + source_size
    cdef uint8_t *out = target
    cdef uint8_t *out_end = target + raw_size
    cdef uint32_t control, item
    cdef Py_ssize_t length, distance
    while source < source_end and out < out_end:
        control = source[0]
        source += 1
        item = 0
        while (item < 8) & (source < source_end) & (out < out_end):
            if control & 1:
                if seldom(source_end - source < 2):
                    return -1
                length = (source[0] & 15) + SHORTEST_MATCH
                distance = (source[0] & 0xF0) << 4 | source[1]
                source += 2
                if length == LONG_MATCH:
                    if seldom(source == source_end):
                        return -1
                    length += source[0]
                    source += 1
                if seldom(distance == 0 or distance > out - target):
                    return -1
                length = min(length, out_end - out)
                if memcpy_from == 0 or (memcpy_from <= LONGEST_MATCH and length >= memcpy_from):
                    # Each slice doubles the stretch that holds the pattern.
                    while distance < length:
                        out = <uint8_t *>memcpy(out, out - distance, distance) + distance
                        length -= distance
                        distance *= 2
                    out = <uint8_t *>memcpy(out, out - distance, length) + length
                else:
                    while length:
                        out[0] = out[-distance]
                        out += 1
                        length -= 1
            else:
                out[0] = source[0]
                out += 1
                source += 1
            control >>= 1
            item += 1
    if check_complete and (source != source_end or out != out_end):
        return -1
    return <int32_t>(out - target)


cdef public int32_t pglz_vanilla_decompress(
    const uint8_t *source, int32_t size, uint8_t *target, int32_t raw_size, flag complete
) noexcept nogil:
    return pglz_classic_decompress(source, size, target, raw_size, complete, LONGEST_MATCH + 1)


cdef public int32_t pglz_hacked_decompress(
    const uint8_t *source, int32_t size, uint8_t *target, int32_t raw_size, flag complete
) noexcept nogil:
    return pglz_classic_decompress(source, size, target, raw_size, complete, 0)


cdef public int32_t pglz_hacked4_decompress(
    const uint8_t *source, int32_t size, uint8_t *target, int32_t raw_size, flag complete
) noexcept nogil:
    return pglz_classic_decompress(source, size, target, raw_size, complete, 4)


cdef public int32_t pglz_hacked8_decompress(
    const uint8_t *source, int32_t size, uint8_t *target, int32_t raw_size, flag complete
) noexcept nogil:
    return pglz_classic_decompress(source, size, target, raw_size, complete, 8)


cdef public int32_t pglz_hacked16_decompress(
    const uint8_t *source, int32_t size, uint8_t *target, int32_t raw_size, flag complete
) noexcept nogil:
    return pglz_classic_decompress(source, size, target, raw_size, complete, 16)


cdef public int32_t pglz_hacked32_decompress(
    const uint8_t *source, int32_t size, uint8_t *target, int32_t raw_size, flag complete
) noexcept nogil:
    return pglz_classic_decompress(source, size, target, raw_size, complete, 32)


ADDRESSES = {
    "pglz_vanilla_decompress": <uintptr_t>&pglz_vanilla_decompress,
    "pglz_hacked_decompress": <uintptr_t>&pglz_hacked_decompress,
    "pglz_hacked4_decompress": <uintptr_t>&pglz_hacked4_decompress,
    "pglz_hacked8_decompress": <uintptr_t>&pglz_hacked8_decompress,
    "pglz_hacked16_decompress": <uintptr_t>&pglz_hacked16_decompress,
    "pglz_hacked32_decompress": <uintptr_t>&pglz_hacked32_decompress,
}
