"""Any file as a raw payload, whole or in slices."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from replay.errors import InputError, ReplayError
from replay.model.blobs import Blobs
from replay.model.summary import Summary
from replay.model.units import LARGEST_UNIT, Kind, Origin, Units
from replay.sources.listing import File
from replay.sources.protocol import Request, add_fingerprint
from replay.system import outputs

WHOLE = 0
_BLOCK = 4 << 20
_MULTIPLES = {None: 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30, "t": 1 << 40}


def parse_size(text: str | int) -> int:
    """Bytes from `4096`, `8k`, `1.5MB` or `2 GiB`. Multiples are of 1024, as in PostgreSQL."""
    found = re.fullmatch(r"(\d{1,18}(?:\.\d+)?)\s*(?:([kmgt])i?)?b?", str(text).strip().lower())
    size = int(float(found[1]) * _MULTIPLES[found[2]]) if found else 0
    if not size:
        raise ReplayError(f"{text} is not a size such as 4096, 8k or 64MB")
    return size


def parse_slice(text: str | int) -> int:
    size = WHOLE if str(text).lower() == "whole" else parse_size(text)
    if size > LARGEST_UNIT:
        raise ReplayError(f"a slice of {text} is larger than any PostgreSQL value (1 GiB)")
    return size


def slices(data: bytes, size: int, name: str, first: int = 0) -> Units:
    offsets = np.arange(0, len(data), size)
    sizes = np.minimum(size, len(data) - offsets)
    streams = Blobs(np.frombuffer(data, np.uint8), offsets, sizes)
    block = (first + np.arange(len(sizes))) % 2**32
    return Units.of(streams, [Origin(name)], kind=Kind.slice, raw_size=sizes, block=block)


def _read(file: File, size: int) -> Iterator[Units]:
    source = file.source
    if size == WHOLE:
        size = max(source.stored_size(), 1)
        if size > LARGEST_UNIT:
            raise InputError(
                f"{source.label}: larger than any PostgreSQL value (1 GiB); give --slice a size"
            )
    at_once = min(max(_BLOCK // size, 1), 65536)
    for index, block in enumerate(source.blocks(at_once * size)):
        yield slices(bytes(block), size, file.name, index * at_once)


@dataclass(frozen=True)
class RawSource:
    files: Sequence[File]
    slice_size: int

    def units(self, request: Request, summary: Summary) -> Iterator[Units]:
        for file in self.files:
            outputs.note_input(file.source.path)
        for file in self.files:
            for units in _read(file, self.slice_size):
                add_fingerprint(units, summary)
                summary.add(units)
                yield units
