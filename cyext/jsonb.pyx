"""The bytes that jsonb and numeric values have on disk, from the text that a server prints."""

from libc.stdint cimport uint8_t, uint16_t, uint32_t
from libc.string cimport memchr

from simd cimport store_u32
from unit cimport Growing, append, drain, release

cdef enum:
    STRING = 0
    NUMBER = 1
    FALSE = 2
    TRUE = 3
    NULL_ = 4
    CONTAINER = 5
    TYPE_SHIFT = 28
    IS_SCALAR = 1 << 28
    IS_OBJECT = 1 << 29
    IS_ARRAY = 1 << 30
    OFFSET_STRIDE = 32  # Every 32nd entry holds its end in place of its length.
    DEEPEST = 2000

cdef uint32_t HAS_END_OFFSET = 0x80000000U
cdef uint8_t ZEROS[4]

cdef struct Token:
    const uint8_t *text
    size_t size
    size_t children  # Of a container: its elements, or its keys and values.
    size_t after  # The index of the token that follows it and all its children.
    uint32_t type


cdef inline Token *token_at(Growing *tokens, size_t index) noexcept nogil:
    return <Token *>tokens.data + index


cdef inline const uint8_t *skip(const uint8_t *at, const uint8_t *end) noexcept nogil:
    while at < end and at[0] in b" ,:":
        at += 1
    return at


cdef const uint8_t *read_value(
    const uint8_t *at, const uint8_t *end, Growing *tokens, int depth
) noexcept nogil:
    """List one value's tokens. Returns where it ends, or NULL."""
    cdef size_t index = tokens.size // sizeof(Token)
    cdef Token token = Token(text=at, size=0, children=0, after=0, type=NUMBER)
    append(tokens, &token, sizeof(Token))
    if at >= end or depth > DEEPEST or tokens.failed:
        return NULL
    if at[0] in b"[{":
        token.type = CONTAINER
        at = skip(at + 1, end)
        while at < end and at[0] not in b"]}":
            at = read_value(at, end, tokens, depth + 1)
            if at == NULL:
                return NULL
            at = skip(at, end)
            token.children += 1
        at += 1
    elif at[0] == b'"':
        token.type = STRING
        at += 1
        while at < end and at[0] != b'"':
            at += 2 if at[0] == b"\\" else 1
        at += 1
    else:
        if at[0] in b"tfn":
            token.type = TRUE if at[0] == b"t" else FALSE if at[0] == b"f" else NULL_
        at += 1
        while at < end and at[0] not in b",]}":
            at += 1
    token.size = at - token.text
    token.after = tokens.size // sizeof(Token)
    token_at(tokens, index)[0] = token
    return at if at <= end else NULL


cdef void write_string(Growing *out, const uint8_t *at, const uint8_t *end) noexcept nogil:
    cdef const uint8_t *escape
    cdef uint8_t byte
    while True:
        escape = <const uint8_t *>memchr(at, b"\\", end - at)
        append(out, at, (escape if escape != NULL else end) - at)
        if escape == NULL:
            return
        byte = escape[1]
        at = escape + 2
        if byte == b"u" and end - at >= 4:  # Only control characters are printed so.
            byte = (at[2] & 15) << 4 | (at[3] & 15) + 9 * (at[3] >> 6)
            at += 4
        elif byte in b"bfnrt":
            byte = 8 if byte == b"b" else 12 if byte == b"f" else (
                10 if byte == b"n" else 13 if byte == b"r" else 9
            )
        append(out, &byte, 1)


cdef inline uint16_t group_of(
    const uint8_t *digits, Py_ssize_t whole, Py_ssize_t scale, Py_ssize_t weight
) noexcept nogil:
    """The four decimal digits that stand for multiples of 10000 ** weight."""
    cdef Py_ssize_t place
    cdef uint16_t group = 0
    for place in range(whole - 4 * weight - 4, whole - 4 * weight):
        group *= 10
        if 0 <= place < whole + scale:
            group += digits[place + (place >= whole)] & 15
    return group


cdef void write_numeric(Growing *out, const uint8_t *text, size_t size) noexcept nogil:
    cdef bint negative = size > 0 and text[0] == b"-"
    cdef const uint8_t *digits = text + negative
    cdef const uint8_t *point = <const uint8_t *>memchr(text, b".", size)
    cdef Py_ssize_t whole = (point if point != NULL else text + size) - digits
    cdef Py_ssize_t scale = text + size - point - 1 if point != NULL else 0
    cdef Py_ssize_t high = (whole + 3) // 4 - 1, low = -((scale + 3) // 4)
    cdef size_t start = out.size
    cdef uint16_t word
    while high >= low and group_of(digits, whole, scale, high) == 0:
        high -= 1
    while low <= high and group_of(digits, whole, scale, low) == 0:
        low += 1
    if high < low:
        high, low, negative = 0, 1, False
    append(out, ZEROS, 4)
    if scale <= 63 and -64 <= high <= 63:
        word = <uint16_t>(0x8000 | negative << 13 | scale << 7 | high & 0x7F)
    else:
        word = <uint16_t>(negative << 14 | scale)
        append(out, &word, 2)
        word = <uint16_t>high
    append(out, &word, 2)
    while high >= low:
        word = group_of(digits, whole, scale, high)
        append(out, &word, 2)
        high -= 1
    if not out.failed:
        store_u32(out.data + start, <uint32_t>(out.size - start) << 2)


cdef void write_container(
    Growing *out, Growing *tokens, size_t first, size_t count, uint32_t header
) noexcept nogil:
    """`count` values from the token `first` on. An object has all its keys before its values."""
    cdef size_t entries = out.size + 4, start = entries + 4 * count, written = 0, index, child
    cdef size_t sides = 2 if header & IS_OBJECT else 1, side, before
    cdef uint32_t entry
    cdef Token *token
    append(out, &header, 4)
    for _entry in range(count):
        append(out, ZEROS, 4)
    for side in range(sides):
        index = first
        for child in range(count):
            token = token_at(tokens, index)
            if child % sides == side:
                before = out.size
                write_value(out, tokens, index)
                entry = token.type << TYPE_SHIFT | <uint32_t>(out.size - before)
                if written % OFFSET_STRIDE == 0:
                    entry = token.type << TYPE_SHIFT | HAS_END_OFFSET | <uint32_t>(out.size - start)
                if out.failed:
                    return
                store_u32(out.data + entries + 4 * written, entry)
                written += 1
            index = token.after


cdef void write_value(Growing *out, Growing *tokens, size_t index) noexcept nogil:
    cdef Token *token = token_at(tokens, index)
    cdef uint32_t count = <uint32_t>token.children
    if token.type == STRING:
        write_string(out, token.text + 1, token.text + token.size - 1)
    elif token.type in (NUMBER, CONTAINER):
        append(out, ZEROS, -out.size & 3)
        if token.type == NUMBER:
            write_numeric(out, token.text, token.size)
        elif token.text[0] == b"{":
            write_container(out, tokens, index + 1, count, IS_OBJECT | count // 2)
        else:
            write_container(out, tokens, index + 1, count, IS_ARRAY | count)


def jsonb(bytes text not None):
    """Without the length word; None for text that is nested too deeply, or is no jsonb's."""
    cdef Growing tokens = Growing(NULL, 0, 0, False), out = tokens
    cdef const uint8_t *start = text
    cdef const uint8_t *end = start + len(text)
    cdef bint sound
    with nogil:
        sound = read_value(start, end, &tokens, 0) == end
        if sound and token_at(&tokens, 0).type == CONTAINER:
            write_value(&out, &tokens, 0)
        elif sound:
            write_container(&out, &tokens, 0, 1, IS_ARRAY | IS_SCALAR | 1)
    try:
        return drain(&out) if sound else None
    finally:
        release(&tokens)
        release(&out)


def numeric(bytes text not None):
    """With the length word, from a finite number without an exponent."""
    cdef Growing out = Growing(NULL, 0, 0, False)
    write_numeric(&out, text, len(text))
    try:
        return drain(&out)
    finally:
        release(&out)
