/* The AVX-512 intrinsics of the wide decoder, under plain names. On the other
 * CPU paths they are only declared, and the code that calls them is dropped. */
#ifndef REPLAY_SIMD64_H
#define REPLAY_SIMD64_H

#include "simd.h"

#if defined(REPLAY_AVX512)
#define HAS_WIDE_VECTORS 1
typedef __m512i v64;
#define WIDE(declaration, expression) INTRINSIC declaration { return expression; }
#else
#define HAS_WIDE_VECTORS 0
typedef struct { uint8_t bytes[64]; } v64;
#define WIDE(declaration, expression) declaration;
#endif

typedef uint64_t lanes; /* One bit for each byte or word of a vector. */

WIDE(v64 load64(const void *p), _mm512_loadu_si512(p))
WIDE(v64 load64_where(v64 others, lanes k, const void *p), _mm512_mask_loadu_epi8(others, k, p))
WIDE(v64 load_as_words(const void *p), _mm512_cvtepu8_epi16(load32(p)))
WIDE(void store64(void *p, v64 v), _mm512_storeu_si512(p, v))
WIDE(void store64_where(void *p, lanes k, v64 v), _mm512_mask_storeu_epi8(p, k, v))
WIDE(lanes first_lanes(uint32_t count), _bzhi_u64(~0ull, count))
WIDE(v64 both(v64 a, v64 b), a & b)
WIDE(v64 either(v64 a, v64 b), a | b)

WIDE(v64 bytes_of(uint8_t value), _mm512_set1_epi8(value))
WIDE(v64 add_bytes(v64 a, v64 b), _mm512_add_epi8(a, b))
WIDE(v64 add_bytes_capped(v64 a, v64 b), _mm512_adds_epu8(a, b))
WIDE(v64 average_bytes(v64 a, v64 b), _mm512_avg_epu8(a, b))
WIDE(v64 subtract_bytes(v64 a, v64 b), _mm512_sub_epi8(a, b))
WIDE(v64 subtract_bytes_where(v64 a, lanes k, v64 b), _mm512_mask_sub_epi8(a, k, a, b))
WIDE(v64 bytes_where(v64 others, lanes k, v64 v), _mm512_mask_blend_epi8(k, others, v))
WIDE(lanes bytes_below(v64 a, v64 b), _mm512_cmplt_epu8_mask(a, b))
WIDE(lanes bytes_within(v64 a, v64 b), _mm512_cmple_epu8_mask(a, b))
WIDE(lanes bytes_equal(v64 a, v64 b), _mm512_cmpeq_epi8_mask(a, b))
WIDE(lanes bytes_with(v64 v, v64 bits), _mm512_test_epi8_mask(v, bits))
WIDE(v64 pick(v64 table, v64 index), _mm512_permutexvar_epi8(index, table))
WIDE(v64 pick_where(v64 others, lanes k, v64 table, v64 index), _mm512_mask_permutexvar_epi8(others, k, index, table))
WIDE(v64 pick_of_two(v64 low, v64 high, v64 index), _mm512_permutex2var_epi8(low, index, high))
WIDE(v64 pick_of_two_or_zero(lanes k, v64 low, v64 high, v64 index), _mm512_maskz_permutex2var_epi8(k, low, index, high))
WIDE(v64 pick_of_two_or_index(lanes k, v64 low, v64 high, v64 index), _mm512_mask2_permutex2var_epi8(low, index, k, high))
WIDE(v64 pack_bytes(lanes k, v64 v), _mm512_maskz_compress_epi8(k, v))
WIDE(v64 spread_bytes(v64 others, lanes k, v64 v), _mm512_mask_expand_epi8(others, k, v))

WIDE(v64 words_of(uint16_t value), _mm512_set1_epi16(value))
WIDE(v64 low_bytes_as_words(v64 v), _mm512_cvtepu8_epi16(_mm512_castsi512_si256(v)))
WIDE(v64 high_bytes_as_words(v64 v), _mm512_cvtepu8_epi16(_mm512_extracti64x4_epi64(v, 1)))
WIDE(v64 words_as_bytes_capped(v64 v), _mm512_castsi256_si512(_mm512_cvtusepi16_epi8(v)))
WIDE(v64 add_words(v64 a, v64 b), _mm512_add_epi16(a, b))
WIDE(v64 subtract_words(v64 a, v64 b), _mm512_sub_epi16(a, b))
WIDE(v64 subtract_words_floored(v64 a, v64 b), _mm512_subs_epu16(a, b))
WIDE(v64 shift_words_left(v64 v, int bits), _mm512_slli_epi16(v, bits))
WIDE(v64 words_where(v64 others, lanes k, v64 v), _mm512_mask_blend_epi16(k, others, v))
WIDE(lanes words_below(v64 a, v64 b), _mm512_cmplt_epu16_mask(a, b))
WIDE(v64 pick_words(v64 table, v64 index), _mm512_permutexvar_epi16(index, table))
WIDE(v64 pick_words_or_zero(lanes k, v64 table, v64 index), _mm512_maskz_permutexvar_epi16(k, index, table))
WIDE(v64 pack_words(lanes k, v64 v), _mm512_maskz_compress_epi16(k, v))

WIDE(v64 quads_of(uint64_t value), _mm512_set1_epi64(value))
WIDE(v64 multiply_quads(v64 a, v64 b), _mm512_mullo_epi64(a, b))
WIDE(v64 count_ones_of_quads(v64 v), _mm512_popcnt_epi64(v))

#endif
