"""The bytes that jsonb, numeric and array values have on disk, from what a SELECT returns."""

import struct
from collections.abc import Callable
from decimal import Decimal
from typing import NamedTuple

from replay.cyext import jsonb as binary

ALIGNMENTS = {"c": 1, "s": 2, "i": 4, "d": 8}
TEXT_SENDERS = ("textsend", "varcharsend", "bpcharsend", "json_send", "pg_node_tree_send")

_NEGATIVE = 0x4000


class UnknownFormError(ValueError):
    """The bytes on disk cannot be told from what the server sends."""


def _varlena(content: bytes) -> bytes:
    return ((len(content) + 4) << 2).to_bytes(4, "little") + content


def _numeric(sent: bytes) -> bytes:
    count, weight, sign, scale = struct.unpack_from(">HhHH", sent)
    if sign not in (0, _NEGATIVE):  # NaN and the infinities are only a header.
        return _varlena(struct.pack("<H", sign))
    digits = "".join(f"{group:04}" for group in struct.unpack_from(f">{count}H", sent, 8))
    number = Decimal(f"{'-' * bool(sign)}0.{digits}0e{4 * weight + 4}")
    return binary.numeric(f"{number:.{scale}f}".encode())


def jsonb(text: bytes) -> bytes:
    """`text` is in the database's encoding, with the keys in their stored order."""
    if (stored := binary.jsonb(text)) is None:
        raise UnknownFormError
    return stored


class ElementType(NamedTuple):
    length: int
    by_value: bool
    alignment: str
    send_function: str | None


def _element(sent: bytes, type_: ElementType) -> bytes:
    sender = type_.send_function
    if type_.by_value and len(sent) == type_.length:
        return sent[::-1]
    if sender in ("uuid_send", "namesend"):
        return sent.ljust(type_.length, b"\0")
    if sender in (*TEXT_SENDERS, "byteasend"):
        return _varlena(sent)
    if sender == "jsonb_send":
        return _varlena(jsonb(sent[1:]))
    if sender == "numeric_send":
        return _numeric(sent)
    raise UnknownFormError


def array(sent: bytes, type_of: Callable[[int], ElementType]) -> bytes:
    dimensions, _, oid = struct.unpack_from(">iiI", sent)
    bounds = struct.unpack_from(f">{2 * dimensions}i", sent, 12)
    type_, at = type_of(oid), 12 + 8 * dimensions
    alignment = ALIGNMENTS[type_.alignment]
    data, present = bytearray(), []
    while at < len(sent):
        size = int.from_bytes(sent[at : at + 4], "big", signed=True)
        at += 4
        present.append(size >= 0)
        if size >= 0:
            data += _element(sent[at : at + size], type_)
            data += bytes(-len(data) % alignment)
            at += size
    bitmap = b""
    if not all(present):
        bits = "".join("01"[bit] for bit in reversed(present))
        bitmap = int(bits, 2).to_bytes((len(present) + 7) // 8, "little")
    header_size = (16 + 8 * dimensions + len(bitmap) + 7) // 8 * 8  # With the length word.
    header = struct.pack("<iiI", dimensions, header_size if bitmap else 0, oid)
    header += struct.pack(f"<{2 * dimensions}i", *bounds[0::2], *bounds[1::2]) + bitmap
    return header.ljust(header_size - 4, b"\0") + data
