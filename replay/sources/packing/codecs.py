"""The ways in which archives pack a file. Each is read by its own library, imported when used."""

import sys
from collections.abc import Callable, Iterator
from io import BufferedIOBase
from typing import BinaryIO, NamedTuple

PLAIN = "none"
BROTLI = "brotli"  # It alone has no magic number.

_BLOCK = 256 << 10
_LARGEST_ZSTD_WINDOW_LOG = 31  # `zstd --long=31`; the library's own limit is 27.
_SNAPPY_MAGIC = b"\xff\x06\x00\x00sNaPpY"
_OLD_LZ4_MAGIC = b"\x02\x21\x4c\x18"
_OLD_LZ4_BLOCK = 8 << 20


def _blocks(unpacking: BufferedIOBase) -> Iterator[bytes]:
    """By `read1`, since `read` drops what it has gathered when it comes to a cut."""
    with unpacking:
        while block := unpacking.read1(_BLOCK):
            yield block


def _exactly(file: BinaryIO, size: int) -> bytes:
    data = file.read(size)
    if len(data) < size:
        raise EOFError
    return data


def _gzip(file: BinaryIO) -> Iterator[bytes]:
    import gzip

    return _blocks(gzip.GzipFile(fileobj=file, mode="rb"))


def _bzip2(file: BinaryIO) -> Iterator[bytes]:
    import bz2

    return _blocks(bz2.BZ2File(file))


def _lzma(file: BinaryIO) -> Iterator[bytes]:
    import lzma

    return _blocks(lzma.LZMAFile(file))


def _lz4_frames(file: BinaryIO, packed: bytes) -> Iterator[bytes]:
    """`packed` is what has been read of the file."""
    import lz4.frame

    context = lz4.frame.create_decompression_context()
    frame_ended = True
    while packed:
        rest, block = memoryview(packed), b""
        # A full block may have more behind it, even when all the input is used.
        while rest or (len(block) == _BLOCK and not frame_ended):
            block, used, frame_ended = lz4.frame.decompress_chunk(context, rest, _BLOCK)
            rest = rest[used:]
            yield block
        packed = file.read(_BLOCK)
    if not frame_ended:
        raise EOFError


def _old_lz4(file: BinaryIO) -> Iterator[bytes]:
    """What `lz4 -l` writes: blocks, each after its length."""
    import lz4.block

    while first := file.read(1):
        word = first + _exactly(file, 3)
        if word != _OLD_LZ4_MAGIC:
            size = min(int.from_bytes(word, "little"), 2 * _OLD_LZ4_BLOCK)
            yield lz4.block.decompress(_exactly(file, size), _OLD_LZ4_BLOCK)


def _lz4(file: BinaryIO) -> Iterator[bytes]:
    magic = file.read(len(_OLD_LZ4_MAGIC))
    return _old_lz4(file) if magic == _OLD_LZ4_MAGIC else _lz4_frames(file, magic)


def _zstd(file: BinaryIO) -> Iterator[bytes]:
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd

    options: dict[int, int] = {zstd.DecompressionParameter.window_log_max: _LARGEST_ZSTD_WINDOW_LOG}
    return _blocks(zstd.ZstdFile(file, options=options))


def _snappy(file: BinaryIO) -> Iterator[bytes]:
    """The library takes only a whole stream, so each chunk is given to it as one."""
    import cramjam

    while kind := file.read(1):
        length = _exactly(file, 3)
        chunk = kind + length + _exactly(file, int.from_bytes(length, "little"))
        yield bytes(cramjam.snappy.decompress(_SNAPPY_MAGIC + chunk))


def _brotli(file: BinaryIO) -> Iterator[bytes]:
    import brotli

    unpacker = brotli.Decompressor()
    while packed := file.read(_BLOCK):
        block = unpacker.process(packed, output_buffer_limit=_BLOCK)
        while block:
            yield block
            block = unpacker.process(b"", output_buffer_limit=_BLOCK)
    if not unpacker.is_finished():
        raise EOFError


class Packing(NamedTuple):
    magics: tuple[bytes, ...]
    suffixes: tuple[str, ...]
    unpack: Callable[[BinaryIO], Iterator[bytes]]


PACKINGS = {
    "gzip": Packing((b"\x1f\x8b",), ("gz", "gzip"), _gzip),
    "bzip2": Packing((b"BZh",), ("bz2", "bzip2"), _bzip2),
    "xz": Packing((b"\xfd7zXZ\x00",), ("xz",), _lzma),
    "lzma": Packing((b"\x5d\x00\x00",), ("lzma",), _lzma),
    "lz4": Packing((b"\x04\x22\x4d\x18", _OLD_LZ4_MAGIC), ("lz4",), _lz4),
    # pzstd starts with a skippable frame.
    "zstd": Packing((b"\x28\xb5\x2f\xfd", b"\x50\x2a\x4d\x18"), ("zst", "zstd"), _zstd),
    "snappy": Packing((_SNAPPY_MAGIC,), ("snappy", "sz"), _snappy),
    BROTLI: Packing((), ("br", "brotli"), _brotli),
}
SUFFIXES = [suffix for packing in PACKINGS.values() for suffix in packing.suffixes]


def packing_of(head: bytes, name: str = "") -> str:
    """From a file's first ten bytes or more. Only brotli goes by the name."""
    for codec, packing in PACKINGS.items():
        if head.startswith(packing.magics):
            return codec
    suffixes = name.lower().split(".")[1:]
    return PLAIN if set(suffixes).isdisjoint(PACKINGS[BROTLI].suffixes) else BROTLI


def unpacked_blocks(file: BinaryIO, packing: str) -> Iterator[bytes]:
    """A file that is cut short raises EOFError after its last block, and a damaged one OSError."""
    if packing == PLAIN:
        yield from iter(lambda: file.read(_BLOCK), b"")
        return
    try:
        yield from PACKINGS[packing].unpack(file)
    except (EOFError, OSError, ImportError, MemoryError):
        raise
    except Exception as error:  # Each library has an error class of its own.
        raise OSError(str(error)) from error
