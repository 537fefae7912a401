"""CRC-32C, built once for each CPU path."""

from libc.stdint cimport uint8_t, uint32_t, uint64_t, uintptr_t

from simd cimport HAS_CRC_INSTRUCTION, crc_u8, crc_u32, crc_u64, load_u32, load_u64

cdef enum:
    LANE = 256
    # The instruction takes three cycles. Most CPUs start one in each cycle, and Zen 5 three.
    FEW_LANES = 3
    MANY_LANES = 8

cdef uint32_t REFLECTED_POLYNOMIAL = 0x82F63B78U
cdef uint32_t byte_then_zeros[8][256]
cdef uint32_t past_one_lane[4][256]


cdef inline uint32_t add_byte(uint32_t crc, uint8_t byte) noexcept nogil:
    if HAS_CRC_INSTRUCTION:
        return crc_u8(crc, byte)
    return byte_then_zeros[0][<uint8_t>(crc ^ byte)] ^ (crc >> 8)


cdef inline uint64_t add_word(uint64_t crc, uint64_t word) noexcept nogil:
    cdef int index
    if HAS_CRC_INSTRUCTION:
        return crc_u64(crc, word)
    word ^= crc
    crc = 0
    for index in range(8):
        crc ^= byte_then_zeros[7 - index][<uint8_t>(word >> 8 * index)]
    return crc


cdef inline uint32_t skip_lane(uint64_t crc) noexcept nogil:
    return (
        past_one_lane[0][<uint8_t>crc]
        ^ past_one_lane[1][<uint8_t>(crc >> 8)]
        ^ past_one_lane[2][<uint8_t>(crc >> 16)]
        ^ past_one_lane[3][<uint8_t>(crc >> 24)]
    )


cdef inline uint32_t add_lanes(uint32_t crc, const uint8_t *data, int count) noexcept nogil:
    """Consecutive lanes, each summed by itself so that none waits for another."""
    cdef uint64_t sums[MANY_LANES]
    cdef int word, lane
    for lane in range(count):
        sums[lane] = 0
    for word in range(LANE // 8):
        for lane in range(count):
            sums[lane] = add_word(sums[lane], load_u64(data + lane * LANE + 8 * word))
    for lane in range(count):
        crc = skip_lane(crc) ^ <uint32_t>sums[lane]
    return crc


cdef inline uint32_t add_few_bytes(uint32_t start, const uint8_t *data, size_t size) noexcept nogil:
    cdef uint64_t crc = start
    while size >= 16:
        crc = add_word(add_word(crc, load_u64(data)), load_u64(data + 8))
        data += 16
        size -= 16
    if size >= 8:
        crc = add_word(crc, load_u64(data))
        data += 8
        size -= 8
    if HAS_CRC_INSTRUCTION and size >= 4:
        crc = crc_u32(<uint32_t>crc, load_u32(data))
        data += 4
        size -= 4
    while size:
        crc = add_byte(<uint32_t>crc, data[0])
        data += 1
        size -= 1
    return <uint32_t>crc


cdef uint32_t add_many_bytes(uint32_t crc, const uint8_t *data, size_t size) noexcept nogil:
    while size >= MANY_LANES * LANE:
        crc = add_lanes(crc, data, MANY_LANES)
        data += MANY_LANES * LANE
        size -= MANY_LANES * LANE
    while size >= FEW_LANES * LANE:
        crc = add_lanes(crc, data, FEW_LANES)
        data += FEW_LANES * LANE
        size -= FEW_LANES * LANE
    return add_few_bytes(crc, data, size)


cdef uint32_t crc32c_update(uint32_t crc, const uint8_t *data, size_t size) noexcept nogil:
    # Most records are short. Apart from the lanes, they need no registers saved and restored.
    if size >= FEW_LANES * LANE:
        return add_many_bytes(crc, data, size)
    return add_few_bytes(crc, data, size)


cdef void fill_tables() noexcept:
    cdef uint32_t byte, crc, position, _step
    for byte in range(256):
        crc = byte
        for position in range(8):
            for _step in range(8):
                crc = (crc >> 1) ^ (REFLECTED_POLYNOMIAL if crc & 1 else 0)
            byte_then_zeros[position][byte] = crc
    for position in range(4):
        for byte in range(256):
            crc = byte << 8 * position
            for _step in range(LANE // 8):
                crc = <uint32_t>add_word(crc, 0)
            past_one_lane[position][byte] = crc


fill_tables()
ADDRESS = <uintptr_t>&crc32c_update
