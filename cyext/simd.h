/* One spelling for the intrinsics of each CPU path. The build defines
 * REPLAY_AVX2 or REPLAY_NEON; with neither, this is plain C. The AVX-512 path
 * has all of AVX2's, and those of simd64.h. */
#ifndef REPLAY_SIMD_H
#define REPLAY_SIMD_H

#include <stdint.h>
#include <string.h>

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "replay needs a little-endian CPU"
#endif

#define INTRINSIC static inline __attribute__((always_inline))
#define seldom(x) __builtin_expect(!!(x), 0)

/* Keeps the compiler from folding the pointer's arithmetic into each of its uses. */
INTRINSIC const void *as_computed(const void *p) { __asm__("" : "+r"(p)); return p; }

/* A member that takes no room, but makes its struct start on a cache line. */
typedef struct {} __attribute__((aligned(64))) cache_aligned;

/* Memory of this thread, for tables that are too large for the stack: perf copies only the top
 * of the stack, so a large frame would hide its callers. Each use gets an area of its own. */
#define thread_scratch(bytes) ({ static __thread uint8_t area[bytes] __attribute__((aligned(64))); (void *)as_computed(area); })

INTRINSIC uint16_t load_u16(const void *p) { uint16_t v; memcpy(&v, p, 2); return v; }
INTRINSIC uint32_t load_u32(const void *p) { uint32_t v; memcpy(&v, p, 4); return v; }
INTRINSIC uint64_t load_u64(const void *p) { uint64_t v; memcpy(&v, p, 8); return v; }
INTRINSIC void store_u32(void *p, uint32_t v) { memcpy(p, &v, 4); }
INTRINSIC void store_u64(void *p, uint64_t v) { memcpy(p, &v, 8); }

typedef uint8_t v16 __attribute__((vector_size(16)));
INTRINSIC v16 load16(const void *p) { v16 v; memcpy(&v, p, 16); return v; }
INTRINSIC void store16(void *p, v16 v) { memcpy(p, &v, 16); }
INTRINSIC v16 add_to_words(v16 v, uint16_t n) { typedef uint16_t words __attribute__((vector_size(16))); return (v16)((words)v + n); }
INTRINSIC uint64_t low_half(v16 v) { return load_u64(&v); }

#if defined(REPLAY_AVX2)
#include <immintrin.h>
#define HAS_CRC_INSTRUCTION 1
#define HAS_SHUFFLE 1

INTRINSIC v16 shuffle16(v16 v, v16 index) { return (v16)_mm_shuffle_epi8((__m128i)v, (__m128i)index); }
/* GCC 12 puts a needless comparison before the blend intrinsics. */
#define BLEND(a, b, use_b) __asm__("vpblendvb %2, %1, %0, %0" : "+x"(a) : "xm"(b), "x"(use_b))
INTRINSIC v16 blend16(v16 a, v16 b, v16 use_b) { BLEND(a, b, use_b); return a; }
typedef __m256i v32;
INTRINSIC v32 blend32(v32 a, v32 b, v32 use_b) { BLEND(a, b, use_b); return a; }
INTRINSIC uint32_t low_nibble_is_15(v32 v) { v32 f = _mm256_set1_epi8(15); return _mm256_movemask_epi8(_mm256_cmpeq_epi8(v & f, f)); }
INTRINSIC v32 load32(const void *p) { return _mm256_loadu_si256(p); }
INTRINSIC void store32(void *p, v32 v) { _mm256_storeu_si256(p, v); }
INTRINSIC v32 shuffle_halves32(v32 v, v32 index) { return _mm256_shuffle_epi8(v, index); }
INTRINSIC v32 shuffle32(v16 v, v32 index) { return _mm256_shuffle_epi8(_mm256_broadcastsi128_si256((__m128i)v), index); }
INTRINSIC v32 twice16(v16 v) { return _mm256_broadcastsi128_si256((__m128i)v); }
INTRINSIC v32 fill_quads32(uint64_t quad) { return _mm256_set1_epi64x(quad); }
INTRINSIC void store_high_half(void *p, v16 v) { _mm_storeh_pi(p, (__m128)v); }
INTRINSIC v16 low16(v32 v) { return (v16)_mm256_castsi256_si128(v); }
INTRINSIC v16 high16(v32 v) { return (v16)_mm256_extracti128_si256(v, 1); }
INTRINSIC v32 and32(v32 a, v32 b) { return a & b; }
INTRINSIC v32 or32(v32 a, v32 b) { return a | b; }
INTRINSIC v32 add32(v32 a, v32 b) { return _mm256_add_epi8(a, b); }
INTRINSIC v32 sub32(v32 a, v32 b) { return _mm256_sub_epi8(a, b); }
INTRINSIC v32 equal32(v32 a, v32 b) { return _mm256_cmpeq_epi8(a, b); }
INTRINSIC v32 fill32(uint8_t byte) { return _mm256_set1_epi8(byte); }
INTRINSIC v32 high_nibbles32(v32 v) { return _mm256_srli_epi16(v, 4) & fill32(15); }
INTRINSIC v32 shuffle_two32(v32 a, v32 b, v32 index) { return _mm256_shuffle_epi8(a, index) | _mm256_shuffle_epi8(b, index ^ fill32(128)); }
#define FIRST_OF_TWO 112
INTRINSIC uint32_t equal_bytes32(v32 a, v32 b) { return _mm256_movemask_epi8(equal32(a, b)); }
INTRINSIC uint32_t equal_prefix32(v32 a, v32 b) { return _tzcnt_u32(~equal_bytes32(a, b)); }
INTRINSIC uint64_t crc_u64(uint64_t crc, uint64_t v) { return _mm_crc32_u64(crc, v); }
INTRINSIC uint32_t crc_u32(uint32_t crc, uint32_t v) { return _mm_crc32_u32(crc, v); }
INTRINSIC uint32_t crc_u8(uint32_t crc, uint8_t v) { return _mm_crc32_u8(crc, v); }

#else
typedef struct { v16 low, high; } v32;
INTRINSIC v32 load32(const void *p) { return (v32){load16(p), load16((const char *)p + 16)}; }
INTRINSIC void store32(void *p, v32 v) { store16(p, v.low); store16((char *)p + 16, v.high); }
INTRINSIC v16 blend16(v16 a, v16 b, v16 use_b) { return (a & ~use_b) | (b & use_b); }
INTRINSIC v32 blend32(v32 a, v32 b, v32 use_b) { return (v32){blend16(a.low, b.low, use_b.low), blend16(a.high, b.high, use_b.high)}; }
#define FIRST_OF_TWO 0
INTRINSIC v32 twice16(v16 v) { return (v32){v, v}; }
INTRINSIC v32 fill_quads32(uint64_t quad) { return twice16((v16)(uint64_t __attribute__((vector_size(16)))){quad, quad}); }
INTRINSIC void store_high_half(void *p, v16 v) { memcpy(p, (char *)&v + 8, 8); }
INTRINSIC v16 low16(v32 v) { return v.low; }
INTRINSIC v16 high16(v32 v) { return v.high; }
INTRINSIC v32 and32(v32 a, v32 b) { return (v32){a.low & b.low, a.high & b.high}; }
INTRINSIC v32 or32(v32 a, v32 b) { return (v32){a.low | b.low, a.high | b.high}; }
INTRINSIC v32 add32(v32 a, v32 b) { return (v32){a.low + b.low, a.high + b.high}; }
INTRINSIC v32 sub32(v32 a, v32 b) { return (v32){a.low - b.low, a.high - b.high}; }
INTRINSIC v32 equal32(v32 a, v32 b) { return (v32){(v16)(a.low == b.low), (v16)(a.high == b.high)}; }
INTRINSIC v32 fill32(uint8_t byte) { return twice16((v16){0} + byte); }
INTRINSIC v32 high_nibbles32(v32 v) { return (v32){v.low >> 4, v.high >> 4}; }
INTRINSIC uint32_t equal_prefix16(v16 a, v16 b) {
    uint64_t differs __attribute__((vector_size(16))) = (__typeof__(differs))(a ^ b);
    return differs[0] ? __builtin_ctzll(differs[0]) / 8 : differs[1] ? 8 + __builtin_ctzll(differs[1]) / 8 : 16;
}
INTRINSIC uint32_t equal_prefix32(v32 a, v32 b) {
    uint32_t low = equal_prefix16(a.low, b.low);
    return low < 16 ? low : 16 + equal_prefix16(a.high, b.high);
}

#if defined(REPLAY_NEON)
#include <arm_acle.h>
#include <arm_neon.h>
#define HAS_CRC_INSTRUCTION 1
#define HAS_SHUFFLE 1
INTRINSIC v16 shuffle16(v16 v, v16 index) { return vqtbl1q_u8(v, index); }
INTRINSIC v16 shuffle_two16(v16 a, v16 b, v16 index) { return vqtbl2q_u8((uint8x16x2_t){{a, b}}, index); }
INTRINSIC v32 shuffle_two32(v32 a, v32 b, v32 index) { return (v32){shuffle_two16(a.low, b.low, index.low), shuffle_two16(a.high, b.high, index.high)}; }
INTRINSIC uint32_t low_nibble_is_15(v32 v) {
    const v16 bits = {1, 2, 4, 8, 16, 32, 64, 128, 1, 2, 4, 8, 16, 32, 64, 128};
    v16 sums = vpaddq_u8((v16)((v.low & 15) == 15) & bits, (v16)((v.high & 15) == 15) & bits);
    sums = vpaddq_u8(sums, sums);
    return (uint32_t)low_half(vpaddq_u8(sums, sums));
}
INTRINSIC uint64_t crc_u64(uint64_t crc, uint64_t v) { return __crc32cd(crc, v); }
INTRINSIC uint32_t crc_u32(uint32_t crc, uint32_t v) { return __crc32cw(crc, v); }
INTRINSIC uint32_t crc_u8(uint32_t crc, uint8_t v) { return __crc32cb(crc, v); }
#else
#define HAS_CRC_INSTRUCTION 0
#define HAS_SHUFFLE 0
#define low_nibble_is_15(v) (__builtin_trap(), 0)
#define shuffle16(v, index) (__builtin_trap(), v)
#define shuffle_two32(a, b, index) (__builtin_trap(), (void)(b), (void)(index), a)
#define crc_u64(crc, v) (__builtin_trap(), 0)
#define crc_u32 crc_u64
#define crc_u8 crc_u64
#endif
INTRINSIC uint32_t equal_bytes32(v32 a, v32 b) { return low_nibble_is_15(equal32(a, b)); }
INTRINSIC v32 shuffle_halves32(v32 v, v32 index) { return (v32){shuffle16(v.low, index.low), shuffle16(v.high, index.high)}; }
INTRINSIC v32 shuffle32(v16 v, v32 index) { return (v32){shuffle16(v, index.low), shuffle16(v, index.high)}; }
#endif

#if defined(__x86_64__)
#define cpu_has __builtin_cpu_supports
#define cpu_runs_avx2() (cpu_has("avx2") && cpu_has("bmi") && cpu_has("bmi2"))
#define cpu_runs_avx512() (cpu_runs_avx2() && cpu_has("avx512bw") && cpu_has("avx512dq") && cpu_has("avx512vl") \
    && cpu_has("avx512vbmi") && cpu_has("avx512vbmi2") && cpu_has("avx512vpopcntdq"))
#else
#define cpu_runs_avx2() 0
#define cpu_runs_avx512() 0
#endif

#if defined(__aarch64__)
#include <sys/auxv.h>
#define cpu_runs_neon() ((getauxval(AT_HWCAP) & HWCAP_CRC32) != 0)
#else
#define cpu_runs_neon() 0
#endif

#endif
