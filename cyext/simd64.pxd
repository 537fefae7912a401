# What simd64.h offers. A `lanes` argument says to which bytes or words an operation applies.

from libc.stdint cimport uint8_t, uint16_t, uint32_t, uint64_t


cdef extern from "simd64.h" nogil:
    const bint HAS_WIDE_VECTORS
    ctypedef uint64_t lanes
    ctypedef struct v64:
        pass

    v64 load64(const void *p)
    v64 load64_where(v64 others, lanes k, const void *p)
    v64 load_as_words(const void *p)
    void store64(void *p, v64 v)
    void store64_where(void *p, lanes k, v64 v)
    lanes first_lanes(uint32_t count)
    v64 both(v64 a, v64 b)
    v64 either(v64 a, v64 b)

    v64 bytes_of(uint8_t value)
    v64 add_bytes(v64 a, v64 b)
    v64 add_bytes_capped(v64 a, v64 b)
    v64 average_bytes(v64 a, v64 b)
    v64 subtract_bytes(v64 a, v64 b)
    v64 subtract_bytes_where(v64 a, lanes k, v64 b)
    v64 bytes_where(v64 others, lanes k, v64 v)
    lanes bytes_below(v64 a, v64 b)
    lanes bytes_within(v64 a, v64 b)
    lanes bytes_equal(v64 a, v64 b)
    lanes bytes_with(v64 v, v64 bits)
    v64 pick(v64 table, v64 index)
    v64 pick_where(v64 others, lanes k, v64 table, v64 index)
    v64 pick_of_two(v64 low, v64 high, v64 index)
    v64 pick_of_two_or_zero(lanes k, v64 low, v64 high, v64 index)
    v64 pick_of_two_or_index(lanes k, v64 low, v64 high, v64 index)
    v64 pack_bytes(lanes k, v64 v)
    v64 spread_bytes(v64 others, lanes k, v64 v)

    v64 words_of(uint16_t value)
    v64 low_bytes_as_words(v64 v)
    v64 high_bytes_as_words(v64 v)
    v64 words_as_bytes_capped(v64 v)
    v64 add_words(v64 a, v64 b)
    v64 subtract_words(v64 a, v64 b)
    v64 subtract_words_floored(v64 a, v64 b)
    v64 shift_words_left(v64 v, int bits)
    v64 words_where(v64 others, lanes k, v64 v)
    lanes words_below(v64 a, v64 b)
    v64 pick_words(v64 table, v64 index)
    v64 pick_words_or_zero(lanes k, v64 table, v64 index)
    v64 pack_words(lanes k, v64 v)

    v64 quads_of(uint64_t value)
    v64 multiply_quads(v64 a, v64 b)
    v64 count_ones_of_quads(v64 v)
