"""WAL does not state the size of the server's data pages, but each page image shows it."""

from typing import NamedTuple

from replay.errors import InputError
from replay.kernels import codecs
from replay.model.blobs import Blobs
from replay.model.units import PAGE_SIZE, Method, Origin, Units

_USUAL_OR_LARGER = (PAGE_SIZE, 16384, 32768)
_POSSIBLE_SIZES = (*_USUAL_OR_LARGER, 4096, 2048, 1024)
_SIZE_IN_PAGE_HEADER = slice(18, 20)
_PAGE_LAYOUT_VERSION = 4


class Image(NamedTuple):
    stream: bytes
    method: int
    hole_offset: int
    hole_length: int  # Only a compressed image states it.


def _is_of_size(image: Image, size: int) -> bool:
    if image.method == Method.none and not image.hole_offset:
        return len(image.stream) == size
    if image.method == Method.none:
        stated = int.from_bytes(image.stream[_SIZE_IN_PAGE_HEADER], "little")
        return stated == size | _PAGE_LAYOUT_VERSION
    if image.hole_offset + image.hole_length > size:
        return False
    raw_size = size - image.hole_length
    unit = Units.of(Blobs.of([image.stream]), [Origin("")], method=image.method, raw_size=raw_size)
    return bool(codecs.try_decompress(unit)[1][0])


def check_page_size(image: Image | None, label: str) -> None:
    if image is None:
        return
    # If the image shows no size, its record's checksum still vouches for what it needs at least.
    needed = max(len(image.stream), image.hole_offset + image.hole_length)
    large_enough = min((size for size in _USUAL_OR_LARGER if size >= needed), default=PAGE_SIZE)
    size = next((size for size in _POSSIBLE_SIZES if _is_of_size(image, size)), large_enough)
    if size != PAGE_SIZE:
        raise InputError(
            f"{label}: WAL of a PostgreSQL build with {size >> 10} KiB data pages "
            f"(block_size {size}); only builds with {PAGE_SIZE >> 10} KiB pages can be read"
        )
