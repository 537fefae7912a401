"""pglz-fast, the decoder. Built once for each CPU path.

This module picks the loop that suits a stream. The loops are in the decode_*.pxd files, and each
gets a function of its own here, so that no two compete for registers. Whatever a loop leaves
undone is finished item by item, which also gives the verdict on how the stream ends.
"""

from libc.stdint cimport int32_t, uint8_t, uintptr_t

from decode_batch cimport (
    BATCH_INPUT,
    BATCH_MATCHES,
    Batch,
    Census,
    Shapes,
    fill_shapes,
    find_parents,
    measure_matches,
    split_groups,
    start_batches,
)
from decode_batch_write cimport (
    FOLLOW_PARENTS,
    NO_SHORTCUT,
    REPEAT_PAIRS,
    is_mostly_pairs,
    write_batch,
)
from decode_groups cimport (
    CORRUPT,
    FULL,
    GOING,
    GROUP_MARGIN,
    GROUP_OUTPUT_MARGIN,
    LIKE_THE_LAST,
    NO_ITEMS,
    OPENING,
    TO_THE_MARGIN,
    UNTIL_REPEAT,
    Outcome,
    Progress,
    walk_groups,
    walk_items,
)
from decode_rows cimport copy_rows
from decode_survey cimport (
    SMALLEST_SURVEY,
    Survey,
    SurveyTables,
    fill_survey_tables,
    split_surveyed,
    survey_groups,
)
from decode_wide_list cimport (
    STEP_INPUT,
    WIDE_INPUT,
    WIDE_OUTPUT,
    Lists,
    WideTables,
    fill_wide_tables,
    list_items,
    place_matches,
    size_groups,
)
from decode_wide_write cimport Canvas, write_lists
from match_copy cimport Patterns, copy_repeating, fill_patterns
from pglz_format cimport flag
from simd cimport HAS_SHUFFLE, count_ones, equal_bytes32, load32, thread_scratch
from simd64 cimport HAS_WIDE_VECTORS, bytes_equal, load64

cdef enum:
    # A stream's size and ratio say what its items are like, and so which loop suits it.
    SMALLEST_FOR_WIDE = 96
    SMALLEST_FOR_BATCHES = 400
    SMALLEST_WITH_OPENING = 4096
    ROW_RATIO = 6
    IRREGULAR_RATIO = 10
    RUN_RATIO = 40

cdef Patterns patterns
cdef Shapes shapes
cdef SurveyTables survey_tables
cdef WideTables wide_tables


cdef public void pglz_prepare() noexcept nogil:
    """Fill the tables. In a server, the loader runs this."""
    fill_patterns(&patterns)
    fill_shapes(&shapes)
    fill_survey_tables(&survey_tables)
    fill_wide_tables(&wide_tables)


pglz_prepare()


cdef Outcome decode_items(Progress *progress) noexcept nogil:
    return walk_items(&patterns, progress)


cdef void repeat(uint8_t *target, const uint8_t *source, size_t length) noexcept nogil:
    """A match that overlaps its source. It is rare, so it is kept out of the loops over groups."""
    copy_repeating(&patterns, target, target - source, length)


cdef Outcome decode_phrases(Progress *progress) noexcept nogil:
    return walk_groups(progress, repeat, TO_THE_MARGIN)


cdef Outcome decode_until_repeat(Progress *progress) noexcept nogil:
    return walk_groups(progress, repeat, UNTIL_REPEAT)


cdef bint decode_like_rows(Progress *progress) noexcept nogil:
    return copy_rows(progress)


cdef Outcome decode_rows(Progress *progress) noexcept nogil:
    cdef Outcome outcome
    cdef int false_alarms = 0
    while false_alarms < 2:
        outcome = decode_until_repeat(progress)
        if outcome != LIKE_THE_LAST:
            return outcome
        if not decode_like_rows(progress):
            false_alarms += 1
    return decode_phrases(progress)


cdef Outcome decode_opening(Progress *progress) noexcept nogil:
    return walk_groups(progress, repeat, OPENING)


cdef const uint8_t *split_batch(
    Batch *batch, const uint8_t *at, const uint8_t *limit
) noexcept nogil:
    return split_groups(&shapes, batch, at, limit)


cdef const uint8_t *split_by_survey(Batch *batch, const uint8_t *at, size_t size) noexcept nogil:
    cdef Survey *survey = <Survey *>thread_scratch(sizeof(Survey))
    survey_groups(&survey_tables, survey, at, size)
    return split_surveyed(&shapes, &survey_tables, survey, batch, at, size)


cdef const uint8_t *fill_batch(
    Batch *batch, const uint8_t *at, const uint8_t *limit
) noexcept nogil:
    """A survey is worth its cost only once long tags have turned out to be common."""
    cdef Py_ssize_t size
    batch.matches = batch.literal_count = 0
    at = split_batch(batch, at, limit)
    while True:
        # A tag takes more than two bytes of input, and the last group may add eight.
        size = min(limit - at, 2 * (BATCH_MATCHES - 8 - <Py_ssize_t>batch.matches))
        if size < SMALLEST_SURVEY:
            return at
        at = split_by_survey(batch, at, size)


cdef Outcome write_scattered(Batch *batch, uint8_t *start, uint8_t *end) noexcept nogil:
    return write_batch(&shapes, &patterns, batch, start, end, 32, NO_SHORTCUT)


cdef Outcome write_near_wide(Batch *batch, uint8_t *start, uint8_t *end) noexcept nogil:
    return write_batch(&shapes, &patterns, batch, start, end, 32, FOLLOW_PARENTS)


cdef Outcome write_near_narrow(Batch *batch, uint8_t *start, uint8_t *end) noexcept nogil:
    return write_batch(&shapes, &patterns, batch, start, end, 16, FOLLOW_PARENTS)


cdef Outcome write_in_pairs(Batch *batch, uint8_t *start, uint8_t *end) noexcept nogil:
    return write_batch(&shapes, &patterns, batch, start, end, 16, REPEAT_PAIRS)


cdef Outcome write_suitably(Batch *batch, uint8_t *start, uint8_t *end) noexcept nogil:
    cdef Census census = measure_matches(batch)
    cdef bint narrow = 16 * census.wide < batch.matches
    if narrow and is_mostly_pairs(batch):
        return write_in_pairs(batch, start, end)
    if 3 * census.near < batch.matches or 3 * find_parents(batch) < census.near:
        return write_scattered(batch, start, end)
    return write_near_narrow(batch, start, end) if narrow else write_near_wide(batch, start, end)


cdef Outcome decode_batches(Progress *progress) noexcept nogil:
    cdef Batch batch
    cdef const uint8_t *at = progress.at
    cdef const uint8_t *last_group = progress.source_end - GROUP_MARGIN
    cdef size_t wanted
    cdef Outcome outcome = GOING
    start_batches(&batch, progress.out)
    while at < last_group and outcome == GOING:
        wanted = min(last_group - at, progress.end - batch.out, <Py_ssize_t>BATCH_INPUT)
        at = fill_batch(&batch, at, at + wanted)
        outcome = write_suitably(&batch, progress.start, progress.end)
    progress.at = at
    progress.out = batch.out
    return outcome


cdef bint list_wide(
    Lists *lists, const uint8_t *source, size_t size, bint is_last, size_t written_before
) noexcept nogil:
    size_groups(&wide_tables, lists, source, size)
    if not list_items(&wide_tables, lists, size, is_last):
        return False
    return place_matches(&wide_tables, lists, written_before)


cdef void write_wide(Lists *lists, uint8_t *out, size_t written_before, size_t room) noexcept nogil:
    cdef Canvas *canvas = <Canvas *>thread_scratch(sizeof(Canvas))
    write_lists(&wide_tables, lists, canvas, out, written_before, room)


cdef Outcome decode_stretch(Progress *progress, size_t size) noexcept nogil:
    """Go group by group through about `size` bytes of the input."""
    cdef const uint8_t *source_end = progress.source_end
    progress.source_end = progress.at + size
    cdef Outcome outcome = decode_phrases(progress)
    progress.source_end = source_end
    return outcome


cdef Outcome decode_wide(Progress *progress, bint check_complete) noexcept nogil:
    """A batch that is damaged or too long is not written, but left to the other loops."""
    cdef Lists *lists = <Lists *>thread_scratch(sizeof(Lists))
    cdef size_t left, room, written, size
    if progress.end - progress.out > SMALLEST_WITH_OPENING and decode_opening(progress) == CORRUPT:
        return CORRUPT
    while progress.control == NO_ITEMS:
        left = progress.source_end - progress.at
        room = progress.end - progress.out
        written = progress.out - progress.start
        if left == 0 or room == 0:
            break
        # Even literals fill the room with nine eighths of its size in input.
        size = min(left, <size_t>WIDE_INPUT, room + room // 8 + STEP_INPUT)
        if room > WIDE_OUTPUT:  # By the stream's ratio, this fills half of what a batch may.
            size = min(size, left * (WIDE_OUTPUT // 2) // room + STEP_INPUT + 1)
        if list_wide(lists, progress.at, size, size == left, written):
            if check_complete and lists.output_size > room:
                break
            write_wide(lists, progress.out, written, room)
            progress.at += lists.input_size
            progress.out += min(lists.output_size, room)
        elif decode_stretch(progress, size) == CORRUPT:
            return CORRUPT
        elif progress.out == progress.start + written:
            break
    return GOING


cdef inline int alike_of_64(const uint8_t *one, const uint8_t *other) noexcept nogil:
    if HAS_WIDE_VECTORS:
        return count_ones(bytes_equal(load64(one), load64(other)))
    cdef int alike = count_ones(equal_bytes32(load32(one), load32(other)))
    return alike + count_ones(equal_bytes32(load32(one + 32), load32(other + 32)))


cdef bint repeats_itself(const uint8_t *stream) noexcept nogil:
    """Whether the stream here is much like itself one group later, whatever a group's size."""
    cdef int group_size, most_alike = 0
    for group_size in range(9, 26):
        most_alike = max(most_alike, alike_of_64(stream, stream + group_size))
    return most_alike > 32


cdef inline bint is_irregular(const uint8_t *source, int32_t size) noexcept nogil:
    cdef int regular_places = repeats_itself(source + size // 4)
    regular_places += repeats_itself(source + size // 16 * 9)
    if regular_places == 1:
        regular_places += repeats_itself(source + size - 96)
    return regular_places < 2


cdef inline bint suits_wide(const uint8_t *source, int32_t size, int32_t raw_size) noexcept nogil:
    """The wide loop wins by having no branches, so it loses where those are easy to predict."""
    if size < SMALLEST_FOR_WIDE or size <= raw_size // IRREGULAR_RATIO:
        return False
    return size < SMALLEST_FOR_BATCHES or is_irregular(source, size)


cdef inline bint suits_batches(
    const uint8_t *source, int32_t size, int32_t raw_size
) noexcept nogil:
    """With longer matches, batches win only where branches are hard to predict."""
    if size < SMALLEST_FOR_BATCHES or raw_size < ROW_RATIO:
        return False
    if size > raw_size // ROW_RATIO:
        return True
    if HAS_WIDE_VECTORS:  # The wide loop has taken the irregular streams.
        return False
    return size > raw_size // IRREGULAR_RATIO and is_irregular(source, size)


cdef public int32_t pglz_fast_decompress(
    const uint8_t *source, int32_t size, uint8_t *target, int32_t raw_size, flag check_complete
) noexcept nogil:
    cdef Progress progress = Progress(
        at=source, source_end=source + size, start=target, out=target, end=target + raw_size,
        control=NO_ITEMS,
    )
    cdef Outcome outcome = GOING
    if HAS_WIDE_VECTORS and suits_wide(source, size, raw_size):
        outcome = decode_wide(&progress, check_complete)
    elif HAS_SHUFFLE and suits_batches(source, size, raw_size):
        outcome = decode_batches(&progress)
    elif raw_size > GROUP_OUTPUT_MARGIN and size > max(GROUP_MARGIN, raw_size // RUN_RATIO):
        outcome = (decode_phrases if raw_size // ROW_RATIO < size else decode_rows)(&progress)
    if outcome == FULL:  # A batch never takes the last bytes, so input is left over.
        return -1 if check_complete else raw_size
    if outcome == CORRUPT or decode_items(&progress) == CORRUPT:
        return -1
    if check_complete and (progress.at != progress.source_end or progress.out != progress.end):
        return -1
    return <int32_t>(progress.out - target)


ADDRESSES = {"pglz_fast_decompress": <uintptr_t>&pglz_fast_decompress}
