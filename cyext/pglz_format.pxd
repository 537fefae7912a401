# The pglz stream, and the compressor's rules that decide its bytes.

from libc.stdint cimport int32_t, uint8_t, uint32_t

from simd cimport copy8, equal_prefix32, load32


cdef extern from "stdbool.h":
    ctypedef bint flag "bool"

cdef enum:
    SHORTEST_MATCH = 3
    LONG_MATCH = 18  # From here on, a tag has a third byte.
    LONGEST_MATCH = 273
    FARTHEST_WRITTEN = 4094
    FARTHEST_READ = 4095
    LITERALS_MARGIN = 16
    LARGEST_HASH_TABLE = 8192
    PGLZ_LARGEST_RATIO = LONGEST_MATCH // 3

# PostgreSQL's strategy struct, so that its compressor and ours are called alike.
cdef struct Strategy:
    int32_t min_input
    int32_t max_input
    int32_t min_saving_percent
    int32_t first_match_by
    int32_t good_match
    int32_t good_drop_percent

ctypedef int32_t (*PglzDecompress)(
    const uint8_t *, int32_t, uint8_t *, int32_t, flag
) noexcept nogil
ctypedef int32_t (*PglzCompress)(
    const uint8_t *, int32_t, uint8_t *, const Strategy *
) noexcept nogil

cdef struct Rules:
    int32_t output_limit
    int32_t first_match_by
    int32_t good_match
    int32_t good_drop_percent
    uint32_t hash_mask


cdef inline Strategy default_strategy() noexcept nogil:
    return Strategy(32, 0x7FFFFFFF, 25, 1024, 128, 10)


cdef inline Strategy always_strategy() noexcept nogil:
    return Strategy(0, 0x7FFFFFFF, 0, 0x7FFFFFFF, 128, 6)


cdef inline bint derive_rules(const Strategy *strategy, int32_t size, Rules *rules) noexcept nogil:
    """False if the strategy refuses an input of this size outright."""
    cdef int32_t kept_percent = 100 - min(max(strategy.min_saving_percent, 0), 99)
    if strategy.good_match <= 0 or not strategy.min_input <= size <= strategy.max_input:
        return False
    if size > 21474836:
        rules.output_limit = size // 100 * kept_percent
    else:
        rules.output_limit = size * kept_percent // 100
    rules.first_match_by = strategy.first_match_by
    rules.good_match = min(max(strategy.good_match, 17), LONGEST_MATCH)
    rules.good_drop_percent = min(max(strategy.good_drop_percent, 0), 100)
    rules.hash_mask = (
        511 if size < 128
        else 1023 if size < 256
        else 2047 if size < 512
        else 4095 if size < 1024
        else LARGEST_HASH_TABLE - 1
    )
    return True


cdef inline uint32_t as_char(uint8_t byte, bint signed_char) noexcept nogil:
    return <uint32_t><int32_t><signed char>byte if signed_char else byte


cdef inline uint32_t hash_of_four(const uint8_t *at, bint signed_char) noexcept nogil:
    return (
        as_char(at[0], signed_char) << 6
        ^ as_char(at[1], signed_char) << 4
        ^ as_char(at[2], signed_char) << 2
        ^ as_char(at[3], signed_char)
    )


cdef inline uint32_t hash_at(
    const uint8_t *at, const uint8_t *end, bint signed_char
) noexcept nogil:
    return hash_of_four(at, signed_char) if end - at >= 4 else as_char(at[0], signed_char)


# Writes items, opening a control byte only when one needs it.
cdef struct Writer:
    uint8_t *at
    uint8_t *control_at
    uint8_t *give_up_at  # Until the first match, a strategy gives up before its `limit`.
    uint8_t *limit
    uint32_t control
    uint32_t items


cdef inline Writer start_writing(uint8_t *target, Rules *rules) noexcept nogil:
    return Writer(
        at=target, control_at=target, limit=target + rules.output_limit, control=0, items=0,
        give_up_at=target + min(rules.output_limit, rules.first_match_by),
    )


cdef inline void add_item(Writer *writer, uint32_t is_match) noexcept nogil:
    # Without a branch, which would be mispredicted about once a group.
    cdef uint32_t item = writer.items & 7
    cdef Py_ssize_t opens = -<Py_ssize_t>(item == 0)
    writer.control_at += (writer.at - writer.control_at) & opens
    writer.at -= opens
    writer.control = writer.control & ~opens | is_match << item
    writer.control_at[0] = <uint8_t>writer.control
    writer.items += 1


cdef inline void write_literal(Writer *writer, uint8_t byte) noexcept nogil:
    add_item(writer, False)
    writer.at[0] = byte
    writer.at += 1


cdef inline void write_literals(Writer *writer, const uint8_t *source, size_t count) noexcept nogil:
    """Up to eight, without a branch. Reads and writes up to LITERALS_MARGIN bytes."""
    cdef size_t left_in_group = -writer.items & 7
    cdef Py_ssize_t opens = -<Py_ssize_t>(count > left_in_group)
    cdef uint8_t *next_group = writer.at + left_in_group
    copy8(writer.at, source)
    next_group[0] = 0
    copy8(next_group + 1, source + left_in_group)
    writer.control_at += (next_group - writer.control_at) & opens
    writer.control &= ~opens
    writer.at += count - opens
    writer.items += count


cdef inline void write_match(Writer *writer, uint32_t distance, uint32_t length) noexcept nogil:
    add_item(writer, True)
    writer.at[0] = <uint8_t>(distance >> 8 << 4 | min(length, <uint32_t>LONG_MATCH) - 3)
    writer.at[1] = <uint8_t>distance
    writer.at[2] = <uint8_t>(length - LONG_MATCH)
    writer.at += 2 + (length >= LONG_MATCH)
    writer.give_up_at = writer.limit


cdef inline int32_t finish_writing(Writer *writer, uint8_t *target) noexcept nogil:
    return <int32_t>(writer.at - target) if writer.at < writer.limit else -1


cdef inline size_t common_length(
    const uint8_t *at, const uint8_t *earlier, const uint8_t *end
) noexcept nogil:
    """How far the bytes at `at` repeat those at `earlier`, as one match."""
    cdef size_t length = 0, equal, available = end - at
    while length + 32 <= available:
        equal = equal_prefix32(load32(at + length), load32(earlier + length))
        if equal < 32 or length >= LONGEST_MATCH - 32:
            return min(length + equal, <size_t>LONGEST_MATCH)
        length += 32
    while length < available and at[length] == earlier[length]:
        length += 1
    return min(length, <size_t>LONGEST_MATCH)
