"""The elements of an array as they lie on disk, from the form in which a server sends them."""

from libc.stdint cimport int32_t, uint8_t, uint32_t

from unit cimport Growing, append, drain, release

cdef enum:
    LONGEST_FIXED = 64  # The type `name`.

cdef uint8_t ZEROS[LONGEST_FIXED]


cdef inline int32_t big_endian(const uint8_t *at) noexcept nogil:
    return <int32_t>(<uint32_t>at[0] << 24 | at[1] << 16 | at[2] << 8 | at[3])


cdef void write_element(
    Growing *out, const uint8_t *content, int32_t size, int length, bint reverse
) noexcept nogil:
    cdef uint8_t turned[LONGEST_FIXED]
    cdef uint32_t length_word = <uint32_t>(size + 4) << 2
    cdef int32_t index
    if length < 0:
        append(out, &length_word, 4)
        append(out, content, size)
    elif reverse:
        for index in range(size):
            turned[index] = content[size - 1 - index]
        append(out, turned, size)
    else:
        append(out, content, size)
        append(out, ZEROS, length - size)


def elements(const uint8_t[::1] sent, int length, int alignment, bint reverse, convert):
    """The data, and the bitmap of present elements, which is empty if none is null.

    Each sent element is its size in four bytes, or -1 for null, and then its content. `length` is
    that of the type, or -1 if it varies. `convert`, unless None, rewrites each content.
    """
    cdef Growing data = Growing(NULL, 0, 0, False), bitmap = data
    cdef Py_ssize_t at = 0, count = 0, end = sent.shape[0]
    cdef const uint8_t *content
    cdef int32_t size
    cdef bint has_null = False
    cdef bytes converted
    if length > LONGEST_FIXED or alignment not in (1, 2, 4, 8):
        raise ValueError("no such type of element")
    try:
        while at + 4 <= end:
            size = big_endian(&sent[at])
            at += 4
            if size > end - at or 0 <= length < size:
                raise ValueError("an element is longer than its array or its type")
            if count % 8 == 0:
                append(&bitmap, ZEROS, 1)
            if size < 0:
                has_null = True
            elif not bitmap.failed:
                bitmap.data[count // 8] |= 1 << count % 8
                content = &sent[at - 1] + 1
                at += size
                if convert is not None:
                    converted = convert(content[:size])
                    content, size = converted, <int32_t>len(converted)
                write_element(&data, content, size, length, reverse and size <= LONGEST_FIXED)
                append(&data, ZEROS, -data.size & (alignment - 1))
            count += 1
        present = drain(&bitmap)
        return drain(&data), present if has_null else b""
    finally:
        release(&data)
        release(&bitmap)
