# The first half of the wide decoder: from a batch of input to lists of literals and matches.
#
# Where a group starts depends on all groups before it. So the size of a group is worked out for
# every position, in vectors, as if a group started there. Finding the real groups is then a short
# walk through that table, and their items are sorted into lists 64 at a time.

from libc.stdint cimport int16_t, uint8_t, uint16_t, uint64_t

from pglz_format cimport SHORTEST_MATCH
from simd cimport count_ones, load_u16, seldom
from simd64 cimport (
    add_bytes,
    add_bytes_capped,
    add_words,
    average_bytes,
    both,
    bytes_equal,
    bytes_of,
    bytes_where,
    bytes_with,
    bytes_within,
    either,
    first_lanes,
    high_bytes_as_words,
    lanes,
    load64,
    load64_where,
    load_as_words,
    low_bytes_as_words,
    multiply_quads,
    pack_bytes,
    pack_words,
    pick,
    pick_of_two,
    pick_of_two_or_index,
    pick_of_two_or_zero,
    pick_where,
    pick_words,
    pick_words_or_zero,
    quads_of,
    shift_words_left,
    store64,
    subtract_bytes,
    subtract_words,
    v64,
    words_as_bytes_capped,
    words_below,
    words_of,
    words_where,
)

cdef enum:
    WIDE_INPUT = 6400  # Holds the stream of any 8 KiB page.
    WIDE_OUTPUT = 32768  # Positions in a batch's output are 16-bit words.
    STEP_INPUT = 8 * 25  # A step takes eight groups.
    POSITIONS = WIDE_INPUT + 1536  # The walk runs ahead into sizes that were never filled in.
    FIRST_MATCH = 64  # The lists of matches are also read just before their start.
    MATCHES = FIRST_MATCH + (WIDE_INPUT >> 1) + 64
    WINDOW = 4096
    FAR = 192  # A nearer source is still in a register when it is needed.

cdef struct WideTables:
    v64 counting
    v64 long_tag  # By a tag's first byte: all ones if the tag has three bytes.
    v64 last_byte_before[2]  # For sums: the last byte before each lane's run of 8, or of 16.
    v64 last_word_before[3]  # The same for runs of 4, 8 and 16 words.
    v64 earlier_bytes  # In each quad, a mask of as many bytes as there are quads before it.

cdef struct Lists:
    # By position in the input, for a group that started there.
    uint8_t input[POSITIONS]
    uint8_t group_size[POSITIONS]
    uint8_t pair_size[POSITIONS]  # Of that group and the next.
    uint8_t long_items[POSITIONS]  # A bit for each of its tags that has three bytes.
    uint8_t literals[WIDE_INPUT + 128]
    # By match.
    uint8_t tag_bytes[3][MATCHES]
    uint16_t literals_before[MATCHES]
    uint16_t start[MATCHES]
    uint16_t end[MATCHES]
    uint16_t far_so_far[MATCHES]
    uint8_t code[MATCHES]  # A near match's distance, or FAR plus the low bits of far_so_far.
    # By far match.
    int16_t far_offset[MATCHES]
    size_t input_size
    size_t output_size
    size_t literal_count
    size_t end_of_matches
    size_t far_count

# Eight groups, with a bit for each of their 64 items.
cdef struct Step:
    size_t start
    size_t middle
    size_t end
    lanes tags
    lanes long_tags


cdef inline void fill_wide_tables(WideTables *tables) noexcept nogil:
    cdef int lane, level
    for lane in range(64):
        (<uint8_t *>&tables.counting)[lane] = lane
        (<uint8_t *>&tables.long_tag)[lane] = 255 if lane & 15 == 15 else 0
        for level in range(2):
            (<uint8_t *>&tables.last_byte_before[level])[lane] = (lane & -(8 << level)) - 1
    for lane in range(32):
        for level in range(3):
            (<uint16_t *>&tables.last_word_before[level])[lane] = (lane & -(4 << level)) - 1
    for lane in range(8):
        (<uint64_t *>&tables.earlier_bytes)[lane] = (1ULL << 8 * lane) - 1


cdef inline void size_256_groups(
    const WideTables *tables, Lists *lists, size_t position, const v64 *controls
) noexcept nogil:
    """Four vectors go together, so that none waits for its own lookups. A fifth is only read."""
    cdef v64 is_long[5]
    cdef v64 at[4]
    cdef v64 long_items[4]
    cdef v64 third_byte, one = bytes_of(1), counting = tables.counting
    cdef lanes tags
    cdef int part, item
    for part in range(5):
        is_long[part] = pick(tables.long_tag, controls[part])
    for part in range(4):
        at[part] = add_bytes(counting, one)
        long_items[part] = bytes_of(0)
    for item in range(8):
        for part in range(4):
            tags = bytes_with(controls[part], bytes_of(1 << item))
            third_byte = pick_of_two_or_zero(tags, is_long[part], is_long[part + 1], at[part])
            at[part] = add_bytes(at[part], bytes_where(one, tags, bytes_of(2)))
            at[part] = subtract_bytes(at[part], third_byte)  # All ones is minus one.
            # The average with all ones or with zero shifts that bit in at the top.
            long_items[part] = average_bytes(long_items[part], third_byte)
    for part in range(4):
        store64(lists.input + position + 64 * part, controls[part])
        store64(lists.group_size + position + 64 * part, subtract_bytes(at[part], counting))
        store64(lists.long_items + position + 64 * part, long_items[part])


cdef inline void size_groups(
    const WideTables *tables, Lists *lists, const uint8_t *source, size_t size
) noexcept nogil:
    """Fill the tables that go by position. They are exact for groups that end within `size`."""
    cdef v64 controls[5]
    cdef v64 sizes, next_sizes
    cdef size_t position, left
    cdef int part
    for position in range(0, size, 256):
        if seldom(position + 5 * 64 > size):
            for part in range(5):
                left = size - min(size, position + 64 * part)
                controls[part] = load64_where(
                    bytes_of(0),
                    first_lanes(min(left, <size_t>64)),
                    source + (size - left if left else 0),
                )
        else:
            for part in range(5):
                controls[part] = load64(source + position + 64 * part)
        size_256_groups(tables, lists, position, controls)
    for position in range(0, size, 64):
        sizes = load64(lists.group_size + position)
        next_sizes = pick_of_two(
            sizes, load64(lists.group_size + position + 64), add_bytes(sizes, tables.counting)
        )
        store64(lists.pair_size + position, add_bytes_capped(sizes, next_sizes))


cdef inline Step walk_step(const Lists *lists, size_t at) noexcept nogil:
    cdef Step step = Step(start=at, middle=0, end=0, tags=0, long_tags=0)
    cdef size_t second
    cdef int pair
    for pair in range(4):
        if pair == 2:
            step.middle = at
        second = at + lists.group_size[at]
        step.tags |= (lists.input[at] | <lanes>lists.input[second] << 8) << 16 * pair
        step.long_tags |= (lists.long_items[at] | <lanes>lists.long_items[second] << 8) << 16 * pair
        at += lists.pair_size[at]
    step.end = at
    return step


cdef inline v64 item_ends(const WideTables *tables, v64 sizes) noexcept nogil:
    """Where each item ends, counted from the start of its half of the step."""
    # Each group gains its control byte. Multiplying by ones then sums up within each group.
    cdef v64 ends = multiply_quads(add_bytes(sizes, quads_of(1)), bytes_of(1))
    ends = add_bytes(
        ends, pick_where(bytes_of(0), 0xFF00FF00FF00FF00ULL, ends, tables.last_byte_before[0])
    )
    return add_bytes(
        ends, pick_where(bytes_of(0), 0xFFFF0000FFFF0000ULL, ends, tables.last_byte_before[1])
    )


cdef inline v64 step_bytes(const Lists *lists, const Step *step, v64 offsets) noexcept nogil:
    """The input at each item's offset. Half a step lies within two vectors."""
    cdef const uint8_t *first = lists.input + step.start
    cdef const uint8_t *second = lists.input + step.middle
    offsets = pick_of_two_or_index(first_lanes(32), load64(first), load64(first + 64), offsets)
    return pick_of_two_or_index(~first_lanes(32), load64(second), load64(second + 64), offsets)


cdef inline bint list_items(
    const WideTables *tables, Lists *lists, size_t size, bint is_last
) noexcept nogil:
    """List whole steps, or all of the last batch. False if that does not end with an item."""
    cdef Step step, ahead = walk_step(lists, 0)
    cdef size_t match = FIRST_MATCH, literal = 0
    cdef v64 sizes, ends, limits, offsets, first, second, third, before
    cdef v64 one = bytes_of(1), counting = tables.counting
    cdef lanes tags, items
    cdef bint ends_with_item = False
    while True:
        step = ahead
        if seldom(step.start + STEP_INPUT >= size) and (step.start >= size or not is_last):
            break
        ahead = walk_step(lists, step.end)  # Its chain of loads runs beside the vector work.
        sizes = bytes_where(one, step.tags, bytes_where(bytes_of(2), step.long_tags, bytes_of(3)))
        ends = item_ends(tables, sizes)
        items = first_lanes(64)
        if seldom(step.start + STEP_INPUT >= size):
            limits = bytes_where(
                bytes_of(size - min(size, step.middle)),
                first_lanes(32),
                bytes_of(size - step.start),
            )
            items = bytes_within(ends, limits)
            ends_with_item = bytes_equal(ends, limits) != 0
        tags = step.tags & items
        offsets = subtract_bytes(ends, sizes)
        first = step_bytes(lists, &step, offsets)
        second = step_bytes(lists, &step, add_bytes(offsets, one))
        third = step_bytes(lists, &step, add_bytes(offsets, bytes_of(2)))
        third = bytes_where(bytes_of(0), step.long_tags, third)
        before = subtract_bytes(pack_bytes(tags, counting), counting)
        store64(lists.literals + literal, pack_bytes(~tags, first))
        store64(lists.tag_bytes[0] + match, pack_bytes(tags, first))
        store64(lists.tag_bytes[1] + match, pack_bytes(tags, second))
        store64(lists.tag_bytes[2] + match, pack_bytes(tags, third))
        first = add_words(low_bytes_as_words(before), words_of(literal))
        second = add_words(high_bytes_as_words(before), words_of(literal))
        store64(lists.literals_before + match, first)
        store64(lists.literals_before + match + 32, second)
        match += count_ones(tags)
        literal += count_ones(items & ~tags)
    lists.input_size = min(step.start, size)
    lists.end_of_matches = match
    lists.literal_count = literal
    return ends_with_item or not is_last


cdef inline v64 running_sums(const WideTables *tables, v64 words) noexcept nogil:
    words = multiply_quads(words, words_of(1))
    words = add_words(words, pick_words_or_zero(0xF0F0F0F0U, words, tables.last_word_before[0]))
    words = add_words(words, pick_words_or_zero(0xFF00FF00U, words, tables.last_word_before[1]))
    return add_words(words, pick_words_or_zero(0xFFFF0000U, words, tables.last_word_before[2]))


cdef inline bint place_matches(
    const WideTables *tables, Lists *lists, size_t written_before
) noexcept nogil:
    """Work out each match. False if one has a bad distance, or the output is too long."""
    cdef size_t match, end_of_matches = lists.end_of_matches, far_count = 0
    cdef v64 first, length, distance, sums, start, end, far_code
    cdef v64 zero = words_of(0), one = words_of(1), copied = zero
    cdef v64 history = words_of(min(written_before, <size_t>WINDOW))
    cdef lanes real, far, unfit = 0
    for match in range(FIRST_MATCH, end_of_matches, 32):
        real = first_lanes(min(end_of_matches - match, <size_t>32))
        first = load_as_words(lists.tag_bytes[0] + match)
        length = add_words(both(first, words_of(15)), load_as_words(lists.tag_bytes[2] + match))
        length = words_where(zero, real, add_words(length, words_of(SHORTEST_MATCH)))
        distance = shift_words_left(both(first, words_of(0xF0)), 4)
        distance = either(distance, load_as_words(lists.tag_bytes[1] + match))
        sums = running_sums(tables, length)
        end = add_words(add_words(sums, load64(lists.literals_before + match)), copied)
        start = subtract_words(end, length)
        copied = add_words(copied, pick_words(sums, words_of(31)))
        unfit |= real & ~words_below(subtract_words(distance, one), add_words(start, history))
        unfit |= real & words_below(words_of(WIDE_OUTPUT), end)
        store64(lists.start + match, start)
        store64(lists.end + match, end)

        far = real & words_below(words_of(FAR - 1), distance)
        sums = add_words(running_sums(tables, words_where(zero, far, one)), words_of(far_count))
        far_code = either(both(sums, words_of(63)), words_of(FAR))
        store64(lists.far_so_far + match, sums)
        store64(lists.far_offset + far_count, pack_words(far, subtract_words(zero, distance)))
        store64(lists.code + match, words_as_bytes_capped(words_where(distance, far, far_code)))
        far_count += count_ones(far)
    # The writer also reads the entries around the lists, which must be harmless.
    store64(lists.far_offset + far_count, words_of(-WINDOW))
    store64(lists.start + end_of_matches, words_of(WIDE_OUTPUT))
    lists.end[FIRST_MATCH - 1] = 0
    lists.far_so_far[FIRST_MATCH - 2] = lists.far_so_far[FIRST_MATCH - 1] = 0
    lists.far_count = far_count
    lists.output_size = load_u16(&copied) + lists.literal_count
    return not unfit and lists.output_size <= WIDE_OUTPUT
