"""The bytes that a value has on disk, from what its type's send function returns."""

import struct
from collections.abc import Callable
from decimal import Decimal
from typing import NamedTuple

from replay.cyext import arrays
from replay.cyext import jsonb as binary

ALIGNMENTS = {"c": 1, "s": 2, "i": 4, "d": 8}

_SENT_AS_STORED = {"textsend", "varcharsend", "bpcharsend", "json_send", "byteasend"}
_INTERNAL = {"pg_node_tree_send", "pg_mcv_list_send", "pg_ndistinct_send", "pg_dependencies_send"}
_BIG_ENDIAN = {
    *("boolsend", "charsend", "int2send", "int4send", "int8send", "oidsend", "cash_send"),
    *("float4send", "float8send", "date_send", "time_send", "timestamp_send", "timestamptz_send"),
}
_PADDED = {"uuid_send", "namesend"}
_CONVERTED = {"jsonb_send", "numeric_send"}

VALUE_SENDERS = _SENT_AS_STORED | _INTERNAL | {"xml_send", "jsonb_send"}
ELEMENT_SENDERS = _SENT_AS_STORED | _BIG_ENDIAN | _PADDED | _CONVERTED

_NEGATIVE = 0x4000

Sent = bytes | bytearray


class UnknownFormError(ValueError):
    """The bytes on disk cannot be told from what the server sends."""


class ElementType(NamedTuple):
    length: int
    alignment: str
    sender: str | None


def _numeric(sent: bytes) -> bytes:
    count, weight, sign, scale = struct.unpack_from(">HhHH", sent)
    if sign not in (0, _NEGATIVE):  # NaN and the infinities are only a header.
        return struct.pack("<H", sign)
    digits = "".join(f"{group:04}" for group in struct.unpack_from(f">{count}H", sent, 8))
    number = Decimal(f"{'-' if sign else ''}0.{digits}0e{4 * weight + 4}")
    return binary.numeric(f"{number:.{scale}f}".encode())[4:]


def _jsonb(sent: Sent) -> bytes:
    """A version byte, and then text with the keys in their stored order."""
    if (stored := binary.jsonb(bytes(memoryview(sent)[1:]))) is None:
        raise UnknownFormError
    return stored


def _array(sent: Sent, type_of: Callable[[int], ElementType]) -> bytes:
    dimensions, _, oid = struct.unpack_from(">iiI", sent)
    bounds = struct.unpack_from(f">{2 * dimensions}i", sent, 12)
    element = type_of(oid)
    if element.sender not in ELEMENT_SENDERS:
        raise UnknownFormError
    data, bitmap = arrays.elements(
        memoryview(sent)[12 + 8 * dimensions :],
        element.length,
        ALIGNMENTS[element.alignment],
        element.sender in _BIG_ENDIAN,
        {"jsonb_send": _jsonb, "numeric_send": _numeric}.get(element.sender or ""),
    )
    header_size = (16 + 8 * dimensions + len(bitmap) + 7) // 8 * 8  # With the length word.
    header = struct.pack("<iiI", dimensions, header_size if bitmap else 0, oid)
    header += struct.pack(f"<{2 * dimensions}i", *bounds[0::2], *bounds[1::2]) + bitmap
    return header.ljust(header_size - 4, b"\0") + data


def converter(sender: str, type_of: Callable[[int], ElementType]) -> Callable[[Sent], Sent | None]:
    """Its results come without the length word, and are None where the form is unknown."""

    def convert(sent: Sent) -> Sent | None:
        try:
            if sender == "jsonb_send":
                return _jsonb(sent)
            return _array(sent, type_of) if sender in ("array_send", "anyarray_send") else sent
        except UnknownFormError:
            return None

    return convert
