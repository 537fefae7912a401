/* The intrinsics of cyext/simd64.h, lane by lane, so that any CPU can run the wide decoder. */
#define REPLAY_SIMD64_H
#include "simd.h"

#define HAS_WIDE_VECTORS 1
typedef union { uint8_t b[64]; uint16_t w[32]; uint64_t q[8]; } v64;
typedef uint64_t lanes;

#define EACH(count) for (int i = 0; i < count; i++)
#define CHOSEN (k >> i & 1)
#define BYTES(declaration, lane) static v64 declaration { v64 r; EACH(64) r.b[i] = lane; return r; }
#define WORDS(declaration, lane) static v64 declaration { v64 r; EACH(32) r.w[i] = lane; return r; }
#define QUADS(declaration, lane) static v64 declaration { v64 r; EACH(8) r.q[i] = lane; return r; }
#define MASK(declaration, count, test) \
    static lanes declaration { lanes r = 0; EACH(count) r |= (lanes)!!(test) << i; return r; }
#define AT(p) ((uint8_t *)p)[i]
#define OF_TWO (index.b[i] & 64 ? high : low).b[index.b[i] & 63]

BYTES(load64(const void *p), AT(p))
BYTES(load64_where(v64 others, lanes k, const void *p), CHOSEN ? AT(p) : others.b[i])
WORDS(load_as_words(const void *p), AT(p))
static void store64(void *p, v64 v) { memcpy(p, &v, 64); }
static void store64_where(void *p, lanes k, v64 v) { EACH(64) if (CHOSEN) AT(p) = v.b[i]; }
MASK(first_lanes(uint32_t count), 64, i < (uint8_t)count)
QUADS(both(v64 a, v64 b), a.q[i] & b.q[i])
QUADS(either(v64 a, v64 b), a.q[i] | b.q[i])

BYTES(bytes_of(uint8_t value), value)
BYTES(add_bytes(v64 a, v64 b), a.b[i] + b.b[i])
BYTES(add_bytes_capped(v64 a, v64 b), a.b[i] + b.b[i] > 255 ? 255 : a.b[i] + b.b[i])
BYTES(average_bytes(v64 a, v64 b), (a.b[i] + b.b[i] + 1) / 2)
BYTES(subtract_bytes(v64 a, v64 b), a.b[i] - b.b[i])
BYTES(subtract_bytes_where(v64 a, lanes k, v64 b), CHOSEN ? a.b[i] - b.b[i] : a.b[i])
BYTES(bytes_where(v64 others, lanes k, v64 v), CHOSEN ? v.b[i] : others.b[i])
MASK(bytes_below(v64 a, v64 b), 64, a.b[i] < b.b[i])
MASK(bytes_within(v64 a, v64 b), 64, a.b[i] <= b.b[i])
MASK(bytes_equal(v64 a, v64 b), 64, a.b[i] == b.b[i])
MASK(bytes_with(v64 v, v64 bits), 64, v.b[i] & bits.b[i])
BYTES(pick(v64 table, v64 index), table.b[index.b[i] & 63])
BYTES(pick_where(v64 others, lanes k, v64 table, v64 index), CHOSEN ? table.b[index.b[i] & 63] : others.b[i])
BYTES(pick_of_two(v64 low, v64 high, v64 index), OF_TWO)
BYTES(pick_of_two_or_zero(lanes k, v64 low, v64 high, v64 index), CHOSEN ? OF_TWO : 0)
BYTES(pick_of_two_or_index(lanes k, v64 low, v64 high, v64 index), CHOSEN ? OF_TWO : index.b[i])
static v64 pack_bytes(lanes k, v64 v) { v64 r = {0}; int n = 0; EACH(64) if (CHOSEN) r.b[n++] = v.b[i]; return r; }
static v64 spread_bytes(v64 others, lanes k, v64 v) { int n = 0; EACH(64) if (CHOSEN) others.b[i] = v.b[n++]; return others; }

WORDS(words_of(uint16_t value), value)
WORDS(low_bytes_as_words(v64 v), v.b[i])
WORDS(high_bytes_as_words(v64 v), v.b[32 + i])
BYTES(words_as_bytes_capped(v64 v), i >= 32 ? 0xA5 : v.w[i] > 255 ? 255 : v.w[i]) /* The upper half is undefined. */
WORDS(add_words(v64 a, v64 b), a.w[i] + b.w[i])
WORDS(subtract_words(v64 a, v64 b), a.w[i] - b.w[i])
WORDS(subtract_words_floored(v64 a, v64 b), a.w[i] > b.w[i] ? a.w[i] - b.w[i] : 0)
WORDS(shift_words_left(v64 v, int bits), v.w[i] << bits)
WORDS(words_where(v64 others, lanes k, v64 v), CHOSEN ? v.w[i] : others.w[i])
MASK(words_below(v64 a, v64 b), 32, a.w[i] < b.w[i])
WORDS(pick_words(v64 table, v64 index), table.w[index.w[i] & 31])
WORDS(pick_words_or_zero(lanes k, v64 table, v64 index), CHOSEN ? table.w[index.w[i] & 31] : 0)
static v64 pack_words(lanes k, v64 v) { v64 r = {0}; int n = 0; EACH(32) if (CHOSEN) r.w[n++] = v.w[i]; return r; }

QUADS(quads_of(uint64_t value), value)
QUADS(multiply_quads(v64 a, v64 b), a.q[i] * b.q[i])
QUADS(count_ones_of_quads(v64 v), __builtin_popcountll(v.q[i]))
