# Decoding rows of one width that differ from each other only in a few bytes at fixed places.
#
# Their groups have the same control byte and tags over and over, so one group is parsed, and the
# others are only compared with it. Each is then a copy of the first with new literals.

from libc.stdint cimport uint8_t, uint32_t, uint64_t
from libc.string cimport memset

from decode_groups cimport GROUP_MARGIN, Progress, tag_distance
from match_copy cimport APART_MARGIN, copy_apart
from pglz_format cimport LONG_MATCH, SHORTEST_MATCH
from simd cimport load_u64

cdef enum:
    NARROWEST_ROW = 16
    ROW_ALIGNMENT = 8  # As in a page. The unaligned rows in WAL records gain nothing here.

cdef struct RowGroup:
    uint8_t shape[32]  # All ones for the control byte and the tags.
    uint32_t literal_from[8]
    uint32_t literal_to[8]
    uint32_t literals
    uint32_t input_size
    uint32_t output_size
    uint32_t row_width


cdef inline bint parse_row_group(const uint8_t *group, RowGroup *rows) noexcept nogil:
    """False unless the group is whole rows, of which each repeats the one before."""
    cdef uint32_t at = 1, out = 0, literals = 0, width = 0, item, length, tag_size, in_row
    memset(rows.shape, 255, 32)
    for item in range(8):
        if group[0] >> item & 1:
            if width and width != tag_distance(group + at):
                return False
            width = tag_distance(group + at)
            if width < NARROWEST_ROW or width % ROW_ALIGNMENT:
                return False
            length = (group[at] & 15) + SHORTEST_MATCH
            tag_size = 3 if length == LONG_MATCH else 2
            out += length + group[at + 2] if tag_size == 3 else length
            at += tag_size
        else:
            rows.shape[at] = 0
            rows.literal_from[literals] = at
            rows.literal_to[literals] = out
            literals += 1
            at += 1
            out += 1
    if width == 0 or out % width or literals % (out // width):
        return False
    # With its literals at the same places in each row, no match ever copies one of them.
    in_row = literals // (out // width)
    for item in range(in_row, literals):
        if rows.literal_to[item] != rows.literal_to[item - in_row] + width:
            return False
    for item in range(at, 32):
        rows.shape[item] = 0
    rows.literals, rows.input_size, rows.output_size, rows.row_width = literals, at, out, width
    return True


cdef inline bint same_shape(
    const RowGroup *rows, const uint8_t *group, const uint8_t *other
) noexcept nogil:
    cdef uint64_t differences = 0
    cdef int at
    for at in range(0, 32, 8):
        differences |= (load_u64(group + at) ^ load_u64(other + at)) & load_u64(&rows.shape[at])
    return differences == 0


cdef inline bint copy_rows(Progress *progress) noexcept nogil:
    """Decode the next group and all like it that follow. False if it is not made of rows."""
    cdef RowGroup rows
    cdef const uint8_t *first = progress.at
    cdef const uint8_t *at = first
    cdef const uint8_t *last_group = progress.source_end - GROUP_MARGIN
    cdef uint8_t *out = progress.out
    cdef uint8_t *end = progress.end
    cdef size_t literal, row, width, size
    if not parse_row_group(first, &rows) or rows.row_width > out - progress.start:
        return False
    width, size = rows.row_width, rows.output_size
    cdef const uint8_t *model = out - width
    while at < last_group and size + APART_MARGIN <= <size_t>(end - out):
        if not same_shape(&rows, at, first):
            break
        if at == first:
            row = 0
            while row < size:
                copy_apart(out + row, model, width)
                row += width
        else:
            copy_apart(out, progress.out, size)
        for literal in range(rows.literals):
            out[rows.literal_to[literal]] = at[rows.literal_from[literal]]
        at += rows.input_size
        out += size
    progress.at = at
    progress.out = out
    return True
