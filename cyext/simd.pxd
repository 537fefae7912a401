from libc.stdint cimport uint8_t, uint16_t, uint32_t, uint64_t


cdef extern from "simd.h" nogil:
    bint seldom(bint condition)
    const void *as_computed(const void *pointer)
    void *thread_scratch(size_t constant_size)
    ctypedef struct cache_aligned:
        pass
    int trailing_zeros "__builtin_ctz"(uint32_t value)
    int trailing_zeros64 "__builtin_ctzll"(uint64_t value)
    int count_ones "__builtin_popcountll"(uint64_t value)

    uint16_t load_u16(const void *source)
    uint32_t load_u32(const void *source)
    uint64_t load_u64(const void *source)
    void store_u32(void *target, uint32_t value)
    void store_u64(void *target, uint64_t value)

    ctypedef struct v16:
        pass
    ctypedef struct v32:
        pass
    v16 load16(const void *source)
    v32 load32(const void *source)
    void store16(void *target, v16 value)
    void store32(void *target, v32 value)
    uint64_t low_half(v16 value)
    void store_high_half(void *target, v16 value)
    v32 fill_quads32(uint64_t quad)
    v16 low16(v32 value)
    v16 high16(v32 value)
    v32 twice16(v16 value)
    v32 fill32(uint8_t byte)
    v32 and32(v32 a, v32 b)
    v32 or32(v32 a, v32 b)
    v32 add32(v32 a, v32 b)  # Byte by byte, as are the next three.
    v32 sub32(v32 a, v32 b)
    v32 equal32(v32 a, v32 b)
    v32 high_nibbles32(v32 value)
    v16 add_to_words(v16 value, uint16_t addend)
    v16 blend16(v16 a, v16 b, v16 use_b)
    v32 blend32(v32 a, v32 b, v32 use_b)

    const bint HAS_SHUFFLE
    v16 shuffle16(v16 value, v16 indexes)
    v32 shuffle32(v16 value, v32 indexes)
    v32 shuffle_halves32(v32 value, v32 indexes)
    # Each half picks among that half of `a` and that of `b`. Indexes count from FIRST_OF_TWO.
    const uint8_t FIRST_OF_TWO
    v32 shuffle_two32(v32 a, v32 b, v32 indexes)
    uint32_t low_nibble_is_15(v32 value)
    uint32_t equal_bytes32(v32 a, v32 b)  # A bit for each.
    uint32_t equal_prefix32(v32 a, v32 b)

    const bint HAS_CRC_INSTRUCTION
    uint64_t crc_u64(uint64_t crc, uint64_t value)
    uint32_t crc_u32(uint32_t crc, uint32_t value)
    uint32_t crc_u8(uint32_t crc, uint8_t value)

    bint cpu_runs_avx2()
    bint cpu_runs_avx512()
    bint cpu_runs_neon()


cdef inline void copy8(uint8_t *target, const uint8_t *source) noexcept nogil:
    store_u64(target, load_u64(source))


cdef inline void copy16(uint8_t *target, const uint8_t *source) noexcept nogil:
    store16(target, load16(source))


cdef inline void copy32(uint8_t *target, const uint8_t *source) noexcept nogil:
    store32(target, load32(source))
