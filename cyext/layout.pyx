"""Give Python the numbers and the row layout that unit.pxd defines, and add up such rows."""

from libc.stdint cimport int64_t

cimport unit

PAGE_SIZE = unit.PAGE_SIZE

PAGE_IMAGE = unit.PAGE_IMAGE
INLINE_DATUM = unit.INLINE_DATUM
EXTERNAL_DATUM = unit.EXTERNAL_DATUM
SLICE = unit.SLICE

METHOD_NONE = unit.METHOD_NONE
METHOD_PGLZ = unit.METHOD_PGLZ
METHOD_LZ4 = unit.METHOD_LZ4
METHOD_ZSTD = unit.METHOD_ZSTD

INFERRED = unit.INFERRED
REBUILT = unit.REBUILT

cdef unit.Unit blank_unit


def unit_row():
    """A buffer of one unit, from which NumPy takes the names, types and places of the fields."""
    return <unit.Unit[:1]>&blank_unit


def add_up(const unit.Unit[:] rows, const int64_t[:, ::1] header_bytes, double[:, :, :, ::1] sums):
    """Add the weighted count, stored bytes, raw bytes and two marks of each row to `sums`.

    `sums` goes by origin, kind and method; `header_bytes` by kind, and then by whether compressed.
    """
    cdef Py_ssize_t index
    cdef const unit.Unit *row
    cdef double *totals
    if header_bytes.shape[0] < sums.shape[1] or header_bytes.shape[1] < 2 or sums.shape[3] < 5:
        raise ValueError("the arrays are too small")
    for index in range(rows.shape[0]):
        row = &rows[index]
        if row.origin >= sums.shape[0] or row.kind >= sums.shape[1] or row.method >= sums.shape[2]:
            raise ValueError("a unit has an unknown origin, kind or method")
        totals = &sums[row.origin, row.kind, row.method, 0]
        totals[0] += row.weight
        totals[1] += row.weight * (
            row.stream_size + header_bytes[row.kind, <int>(row.method != unit.METHOD_NONE)]
        )
        totals[2] += row.weight * row.raw_size
        if row.marks & unit.INFERRED:
            totals[3] += row.weight
        if row.marks & unit.REBUILT:
            totals[4] += row.weight
