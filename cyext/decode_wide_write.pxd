# The second half of the wide decoder: from the lists to the output, in blocks of 64 bytes.
#
# Each byte of a block gets a code that says where it comes from: 0 for a literal, else the code of
# its match. Far matches are loaded from memory, near ones are picked from the last three blocks,
# and bytes that repeat others of the same block come last. A block is stored once, and no branch
# depends on its items unless it has unusually many far matches.

from libc.stdint cimport int16_t, uint8_t, uint64_t
from libc.string cimport memcpy

from decode_wide_list cimport FAR, FIRST_MATCH, WIDE_OUTPUT, WINDOW, Lists, WideTables
from simd cimport count_ones, seldom
from simd64 cimport (
    add_bytes,
    both,
    bytes_below,
    bytes_equal,
    bytes_of,
    bytes_where,
    bytes_with,
    bytes_within,
    count_ones_of_quads,
    first_lanes,
    lanes,
    load64,
    load64_where,
    multiply_quads,
    pick,
    pick_of_two,
    pick_where,
    quads_of,
    spread_bytes,
    store64,
    store64_where,
    subtract_bytes,
    subtract_bytes_where,
    subtract_words_floored,
    v64,
    words_as_bytes_capped,
    words_of,
)

# Both tables of starts are read two blocks ahead.
cdef struct Canvas:
    uint8_t start_bytes[WIDE_OUTPUT + 3 * 64]  # One where a match starts, else zero.
    uint64_t start_bits[(WIDE_OUTPUT >> 6) + 8]
    # A load for a far match may begin up to WINDOW bytes before its block. Near the start of the
    # output that is outside the caller's buffer, so there it reads this copy, which has room.
    uint8_t first_output[2 * WINDOW + 64]


cdef inline void mark_starts(const Lists *lists, Canvas *canvas) noexcept nogil:
    cdef size_t match, block, blocks = (lists.output_size + 63) // 64
    cdef int lane
    for block in range(blocks):
        store64(canvas.start_bytes + 64 * block, bytes_of(0))
    for match in range(FIRST_MATCH, lists.end_of_matches, 16):
        for lane in range(16):
            canvas.start_bytes[lists.start[match + lane]] = 1
    for block in range(blocks):
        canvas.start_bits[block] = bytes_with(load64(canvas.start_bytes + 64 * block), bytes_of(1))
    canvas.start_bits[blocks] = canvas.start_bits[blocks + 1] = 0


cdef inline v64 byte_codes(
    const WideTables *tables, const Lists *lists, const Canvas *canvas, size_t position,
    size_t match,
) noexcept nogil:
    """The codes of the block at `position`. `match` is the last one that starts before it."""
    cdef v64 starts = quads_of(canvas.start_bits[position // 64])
    cdef v64 ends = subtract_words_floored(load64(lists.end + match), words_of(position))
    # For each byte, count the matches that start in the block up to it.
    cdef v64 started = count_ones_of_quads(both(starts, tables.earlier_bytes))
    started = add_bytes(started, load64(canvas.start_bytes + position))
    started = multiply_quads(started, bytes_of(1))
    cdef lanes in_match = bytes_below(tables.counting, pick(words_as_bytes_capped(ends), started))
    return pick_where(bytes_of(0), in_match, load64(lists.code + match), started)


cdef inline v64 roots_of(v64 counting, v64 codes) noexcept nogil:
    """For each byte, the first one of its block of which it is a copy, or else itself."""
    cdef v64 roots = subtract_bytes_where(counting, bytes_within(codes, counting), codes)
    for _ in range(6):  # Each round doubles the length of the chains that have been followed.
        roots = pick(roots, roots)
    return roots


cdef inline v64 two_far(
    const uint8_t *block, const int16_t *offsets, const lanes *bits
) noexcept nogil:
    return load64_where(load64(block + offsets[0]), bits[0], block + offsets[1])


cdef inline v64 four_far(
    const uint8_t *block, const int16_t *offsets, const lanes *bits
) noexcept nogil:
    return bytes_where(two_far(block, offsets, bits), bits[1], two_far(block, offsets + 2, bits))


cdef inline v64 far_bytes(
    const uint8_t *block, const int16_t *offsets, v64 numbers, size_t count, size_t usual
) noexcept nogil:
    """Take each byte from the far match with its number. `usual` are loaded without asking."""
    cdef lanes bits[3]
    cdef lanes done
    cdef v64 found
    cdef size_t loaded = usual & ~3
    cdef int bit
    for bit in range(3):
        bits[bit] = bytes_with(numbers, bytes_of(1 << bit))
    found = two_far(block, offsets, bits) if usual == 2 else four_far(block, offsets, bits)
    if usual == 8:
        found = bytes_where(found, bits[2], four_far(block, offsets + 4, bits))
    if seldom(count > usual):
        while loaded < count:
            done = bytes_below(both(numbers, bytes_of(63)), bytes_of(loaded))
            found = bytes_where(four_far(block, offsets + loaded, bits), done, found)
            loaded += 4
    return found


cdef inline void write_blocks(
    const WideTables *tables, const Lists *lists, Canvas *canvas, uint8_t *out,
    size_t written_before, size_t room, size_t usual_far,
) noexcept nogil:
    """Write the batch at `out`, or as much of it as fits. The last block may run past the batch."""
    cdef uint8_t *history = out
    cdef const uint8_t *literals = &lists.literals[0]
    cdef size_t position, far, size = min(lists.output_size, room)
    cdef v64 block, sources, third_last, second_last, last, counting = tables.counting
    cdef lanes is_literal, near
    # Codes are worked out two blocks ahead and roots one, so that a block never waits for them.
    cdef size_t match = FIRST_MATCH - 1, later_match
    cdef size_t next_match = match + count_ones(canvas.start_bits[0])
    cdef v64 codes = byte_codes(tables, lists, canvas, 0, match)
    cdef v64 next_codes = byte_codes(tables, lists, canvas, 64, next_match), later_codes
    cdef v64 roots = roots_of(counting, codes)
    if written_before < WINDOW:
        history = canvas.first_output + WINDOW + written_before
        memcpy(history - written_before, out - written_before, written_before)
    third_last = load64(history - 192)
    second_last = load64(history - 128)
    last = load64(history - 64)
    for position in range(0, size, 64):
        if written_before + position >= WINDOW:
            history = out
        later_match = next_match + count_ones(canvas.start_bits[position // 64 + 1])
        later_codes = byte_codes(tables, lists, canvas, position + 128, later_match)

        far = lists.far_so_far[match - 1]
        block = far_bytes(
            history + position, lists.far_offset + far, subtract_bytes(codes, bytes_of(far + 1)),
            lists.far_so_far[next_match] - far, usual_far,
        )
        # A source before the block is negative. As a byte, it is 192 or more in the last block.
        sources = subtract_bytes(counting, codes)
        near = bytes_below(codes, bytes_of(FAR))
        block = bytes_where(block, near, pick_of_two(second_last, third_last, sources))
        is_literal = bytes_equal(codes, bytes_of(0))
        block = spread_bytes(block, is_literal, load64(literals))
        block = pick_where(block, near & bytes_within(bytes_of(192), sources), last, sources)
        block = pick(block, roots)
        if seldom(room - position < 64):
            store64_where(out + position, first_lanes(room - position), block)
            return
        store64(history + position, block)
        store64(out + position, block)

        third_last, second_last, last = second_last, last, block
        codes, next_codes = next_codes, later_codes
        match, next_match = next_match, later_match
        roots = roots_of(counting, codes)
        literals += count_ones(is_literal)


cdef inline void write_lists(
    const WideTables *tables, const Lists *lists, Canvas *canvas, uint8_t *out,
    size_t written_before, size_t room,
) noexcept nogil:
    cdef size_t far_in_ten_blocks = lists.far_count * 640 // lists.output_size
    mark_starts(lists, canvas)
    if far_in_ten_blocks < 6:
        write_blocks(tables, lists, canvas, out, written_before, room, 2)
    elif far_in_ten_blocks < 28:
        write_blocks(tables, lists, canvas, out, written_before, room, 4)
    else:
        write_blocks(tables, lists, canvas, out, written_before, room, 8)
