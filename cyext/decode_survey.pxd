# Splitting groups without a branch, for streams with many long tags, which have three bytes.
#
# Where an item lies depends on the size of each tag before it. So a survey first works out, for
# every position at once, how long a group would be if it started there, and which of its tags
# would be long. It takes a group's items in four pairs. The real groups are then one lookup apart.

from libc.stdint cimport uint8_t, uint16_t, uint64_t

from decode_batch cimport BATCH_INPUT, LANES, Batch, Shapes
from simd cimport (
    FIRST_OF_TWO,
    add32,
    add_to_words,
    and32,
    blend32,
    cache_aligned,
    count_ones,
    equal32,
    fill32,
    fill_quads32,
    high16,
    high_nibbles32,
    load16,
    load32,
    low16,
    low_half,
    or32,
    shuffle32,
    shuffle_halves32,
    shuffle_two32,
    store16,
    store32,
    store_high_half,
    store_u64,
    sub32,
    twice16,
    v32,
)

# What the input says of a pair of items that starts at some position. Its two control bits keep
# only the facts that apply, and what is left tells the pair's size and its long tags.
cdef enum PairFact:
    FIRST_IS_LONG = 1
    LONG_AFTER_LITERAL = 2
    LONG_AFTER_TAG = 4
    ONE_TAG = 8
    NO_TAG = 128  # A shuffle gives zero for this.

cdef enum:
    SMALLEST_SURVEY = 32
    LAST_PAIR = 19  # The last pair starts at most this far into its group.
    # One shuffle sorts a group into a vector: the tags, then the literals, then the third bytes.
    LITERAL_LANES = 16
    THIRD_BYTE_LANES = 24

# By control byte, for each lane of the sorted group.
cdef struct Sorting:
    uint8_t offset[32]  # Where its byte would lie if no tag were long.
    uint8_t item[32]

# Tables of 16 bytes, which a shuffle can look into.
cdef struct PairTables:
    uint8_t if_long_after_literal[16]  # By a byte's low nibble, as is the next.
    uint8_t if_long_after_tag[16]
    uint8_t facts_kept[2][16]  # For the low and the high pair, by a nibble of the control byte.
    uint8_t extra_bytes[16]  # By the facts kept: a pair's size, less two.
    uint8_t long_bits[4][16]  # By the pair's number and the facts kept.
    uint8_t lanes[16]

cdef struct SurveyTables:
    cache_aligned alignment
    Sorting sortings[256]
    uint64_t ones_before[256]  # Byte n counts the ones below bit n.
    PairTables pairs

# By position in the input.
cdef struct Survey:
    uint8_t facts[BATCH_INPUT + 64]
    uint8_t group_size[BATCH_INPUT + 32]
    uint8_t long_items[BATCH_INPUT + 32]  # A bit for each tag of three bytes.


cdef inline void fill_pair_tables(PairTables *tables) noexcept nogil:
    cdef int nibble, pair, bits, longs
    for nibble in range(16):
        tables.lanes[nibble] = FIRST_OF_TWO + nibble
        tables.if_long_after_literal[nibble] = NO_TAG | ONE_TAG  # These two hold everywhere.
        for pair in range(2):
            bits = nibble >> 2 * pair & 3
            tables.facts_kept[pair][nibble] = (
                NO_TAG if bits == 0
                else ONE_TAG | FIRST_IS_LONG if bits == 1
                else ONE_TAG | LONG_AFTER_LITERAL if bits == 2
                else FIRST_IS_LONG | LONG_AFTER_TAG
            )
        longs = nibble & FIRST_IS_LONG | 2 * (nibble & (LONG_AFTER_LITERAL | LONG_AFTER_TAG) != 0)
        tables.extra_bytes[nibble] = (1 if nibble & ONE_TAG else 2) + count_ones(longs)
        for pair in range(4):
            tables.long_bits[pair][nibble] = longs << 2 * pair
    tables.if_long_after_literal[15] |= LONG_AFTER_LITERAL
    tables.if_long_after_tag[15] = LONG_AFTER_TAG


cdef inline void sort_into(Sorting *sorting, int lane, int item, int offset) noexcept nogil:
    sorting.offset[lane] = FIRST_OF_TWO + offset
    sorting.item[lane] = item


cdef inline void fill_survey_tables(SurveyTables *tables) noexcept nogil:
    cdef int control, item, tags
    cdef Sorting *sorting
    fill_pair_tables(&tables.pairs)
    for control in range(256):
        sorting = &tables.sortings[control]
        for item in range(8):
            tags = count_ones(control & (1 << item) - 1)
            tables.ones_before[control] |= <uint64_t>tags << 8 * item
            if control >> item & 1:
                sort_into(sorting, 2 * tags, item, item + tags + 1)
                sort_into(sorting, 2 * tags + 1, item, item + tags)
                sort_into(sorting, THIRD_BYTE_LANES + tags, item, item + tags + 2)
            else:
                sort_into(sorting, LITERAL_LANES + item - tags, item, item + tags)


cdef inline v32 low_nibbles(v32 value) noexcept nogil:
    return and32(value, fill32(15))


cdef inline v32 look_up(const uint8_t *table, v32 indexes) noexcept nogil:
    return shuffle32(load16(table), indexes)


cdef inline v32 pair_facts(const PairTables *tables, const uint8_t *at) noexcept nogil:
    cdef v32 first_is_long = equal32(low_nibbles(load32(at)), fill32(15))
    cdef v32 after_tag = blend32(load32(at + 2), load32(at + 3), first_is_long)
    cdef v32 second = or32(
        look_up(tables.if_long_after_literal, low_nibbles(load32(at + 1))),
        look_up(tables.if_long_after_tag, low_nibbles(after_tag)),
    )
    return or32(second, and32(first_is_long, fill32(FIRST_IS_LONG)))


cdef inline void survey_32_groups(
    const PairTables *tables, Survey *survey, size_t position, v32 controls
) noexcept nogil:
    cdef v32 lanes = twice16(load16(tables.lanes))
    cdef v32 offsets = lanes, long_items = fill32(0), facts, nibbles
    cdef const uint8_t *earliest
    cdef int pair
    for pair in range(4):
        earliest = survey.facts + position + 1 + 2 * pair
        facts = load32(earliest)
        if pair:
            facts = shuffle_two32(facts, load32(earliest + 16), offsets)
        nibbles = low_nibbles(controls) if pair < 2 else high_nibbles32(controls)
        facts = and32(facts, look_up(tables.facts_kept[pair % 2], nibbles))
        offsets = add32(offsets, look_up(tables.extra_bytes, facts))
        long_items = or32(long_items, look_up(tables.long_bits[pair], facts))
    store32(survey.group_size + position, add32(offsets, sub32(fill32(9), lanes)))
    store32(survey.long_items + position, long_items)


cdef inline void survey_groups(
    const SurveyTables *tables, Survey *survey, const uint8_t *source, size_t size
) noexcept nogil:
    """For groups that start in the first `size` bytes. Reads up to GROUP_MARGIN bytes more."""
    cdef PairTables pairs = tables.pairs  # No store can change a copy, so it stays in registers.
    cdef size_t position, last = size + LAST_PAIR - 32
    for position in range(0, last, 32):
        store32(survey.facts + position, pair_facts(&pairs, source + position))
    store32(survey.facts + last, pair_facts(&pairs, source + last))
    for position in range(0, size, 32):
        survey_32_groups(&pairs, survey, position, load32(source + position))


cdef inline v32 sorted_group(
    const SurveyTables *tables, const uint8_t *group, size_t long_items
) noexcept nogil:
    cdef const Sorting *sorting = &tables.sortings[group[0]]
    cdef v32 longs_before = fill_quads32(tables.ones_before[long_items])
    cdef v32 shifts = shuffle_halves32(longs_before, load32(sorting.item))
    cdef v32 offsets = add32(shifts, load32(sorting.offset))
    return shuffle_two32(twice16(load16(group + 1)), twice16(load16(group + 17)), offsets)


cdef inline const uint8_t *split_surveyed(
    const Shapes *shapes, const SurveyTables *tables, const Survey *survey, Batch *batch,
    const uint8_t *source, size_t size,
) noexcept nogil:
    """Add the groups that start in the first `size` bytes. Returns where the next one starts."""
    cdef size_t matches = batch.matches, literals = batch.literal_count, at = 0, control, tags
    cdef v32 group
    while at < size:
        control = source[at]
        group = sorted_group(tables, source + at, survey.long_items[at])
        at += survey.group_size[at]
        store16(batch.tag + matches, low16(group))
        store_u64(batch.literals + literals, low_half(high16(group)))
        store_high_half(batch.third_byte + matches, high16(group))
        store16(
            batch.literals_before + LANES + matches,
            add_to_words(load16(shapes.groups[control].literals_before), <uint16_t>literals),
        )
        tags = count_ones(control)
        matches += tags
        literals += 8 - tags
    batch.matches = matches
    batch.literal_count = literals
    return source + at
