"""Give Python the numbers and the row layout that unit.pxd defines."""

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

cdef unit.Unit blank_unit


def unit_row():
    """A buffer of one unit, from which NumPy takes the names, types and places of the fields."""
    return <unit.Unit[:1]>&blank_unit
