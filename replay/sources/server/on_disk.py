"""The bytes that jsonb, numeric and array values have on disk, from what a SELECT returns."""

import json
import struct
from collections.abc import Callable
from typing import Any, NamedTuple

ALIGNMENTS = {"c": 1, "s": 2, "i": 4, "d": 8}
TEXT_SENDERS = ("textsend", "varcharsend", "bpcharsend", "json_send", "pg_node_tree_send")

_STRING, _NUMBER, _FALSE, _TRUE, _NULL, _CONTAINER = (n << 28 for n in range(6))
_SCALAR, _OBJECT, _ARRAY = (1 << bit for bit in (28, 29, 30))
_HAS_END_OFFSET = 1 << 31  # Every 32nd entry holds its end in place of its length.
_NEGATIVE = 0x4000


class UnknownFormError(ValueError):
    """The bytes on disk cannot be told from what the server sends."""


def _varlena(content: bytes) -> bytes:
    return ((len(content) + 4) << 2).to_bytes(4, "little") + content


def _numeric(negative: bool, weight: int, scale: int, digits: list[int]) -> bytes:
    if scale <= 63 and -64 <= weight <= 63:
        header = struct.pack("<H", 0x8000 | negative << 13 | scale << 7 | weight & 0x7F)
    else:
        header = struct.pack("<Hh", negative * _NEGATIVE | scale, weight)
    return _varlena(header + struct.pack(f"<{len(digits)}H", *digits))


def _numeric_from_text(text: str) -> bytes:
    whole, _, fraction = text.lstrip("-").partition(".")
    weight = (len(whole) + 3) // 4 - 1
    padded = "0" * (-len(whole) % 4) + whole + fraction + "0" * (-len(fraction) % 4)
    digits = [int(padded[at : at + 4]) for at in range(0, len(padded), 4)]
    used = [index for index, digit in enumerate(digits) if digit]
    if not used:
        return _numeric(False, 0, len(fraction), [])
    return _numeric(text[0] == "-", weight - used[0], len(fraction), digits[used[0] : used[-1] + 1])


def _container(flags: int, children: list[Any], out: bytearray) -> None:
    out += flags.to_bytes(4, "little")
    entries_at = len(out)
    out += bytes(4 * len(children))
    start = end = len(out)
    entries = []
    for index, child in enumerate(children):
        kind = type(child)
        if kind is str:
            out += child.encode("latin-1")
            entry = _STRING
        elif child is None or kind is bool:
            entry = _NULL if child is None else _TRUE if child else _FALSE
        else:
            out += bytes(-len(out) % 4)
            entry = _NUMBER if kind is bytes else _CONTAINER
            if kind is bytes:
                out += child
            elif kind is list:
                _container(_ARRAY | len(child), child, out)
            else:
                _container(_OBJECT | len(child), [*child, *child.values()], out)
        before, end = end, len(out)
        entries.append(
            entry | end - before if index % 32 else entry | _HAS_END_OFFSET | end - start
        )
    struct.pack_into(f"<{len(entries)}I", out, entries_at, *entries)


def jsonb(text: bytes) -> bytes:
    """`text` is in the database's encoding, with the keys in their stored order."""
    out = bytearray()
    try:
        # Latin-1 carries any encoding's bytes through unchanged.
        value = json.loads(
            text.decode("latin-1"), parse_int=_numeric_from_text, parse_float=_numeric_from_text
        )
        if isinstance(value, dict):
            _container(_OBJECT | len(value), [*value, *value.values()], out)
        elif isinstance(value, list):
            _container(_ARRAY | len(value), value, out)
        else:
            _container(_ARRAY | _SCALAR | 1, [value], out)
    except RecursionError as error:
        raise UnknownFormError from error
    return bytes(out)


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
        count, weight, sign, scale = struct.unpack_from(">HhHH", sent)
        if sign not in (0, _NEGATIVE):  # NaN and the infinities are only a header.
            return _varlena(struct.pack("<H", sign))
        return _numeric(bool(sign), weight, scale, [*struct.unpack_from(f">{count}H", sent, 8)])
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
