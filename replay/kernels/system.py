"""The system's codec libraries, called as the server calls them."""

from dataclasses import dataclass

from replay.errors import ReplayError
from replay.kernels.kernel import Kernel, Op
from replay.model.blobs import Convention
from replay.system.libraries import LIBRARIES

_DECODERS = {
    "lz4": ("LZ4_decompress_safe", Convention.LZ4),
    "zstd": ("ZSTD_decompress", Convention.ZSTD),
    "snappy": ("snappy_uncompress", Convention.SNAPPY),
}


@dataclass(frozen=True)
class _Encoder:
    library: str
    symbol: str
    convention: Convention
    default_level: int = 0
    levels: range = range(0)


_ENCODERS = {
    "lz4": _Encoder("lz4", "LZ4_compress_fast", Convention.LZ4_WITH_LEVEL, 1, range(1, 65538)),
    "lz4hc": _Encoder("lz4", "LZ4_compress_HC", Convention.LZ4_WITH_LEVEL, 9, range(1, 13)),
    "zstd": _Encoder("zstd", "ZSTD_compress", Convention.ZSTD_WITH_LEVEL, 3, range(-131072, 23)),
    "snappy": _Encoder("snappy", "snappy_compress", Convention.SNAPPY),
}
NAMES = tuple(_ENCODERS)


def kernel(name: str, op: Op) -> Kernel:
    """`name` is a codec with an optional level, such as `zstd:9`."""
    codec, colon, given = name.partition(":")
    encoder = _ENCODERS[codec]
    level = encoder.default_level
    if colon:
        if not encoder.levels:
            raise ReplayError(f"{name}: {codec} has no levels")
        if not given.removeprefix("-").isdecimal() or (level := int(given)) not in encoder.levels:
            first, last = encoder.levels[0], encoder.levels[-1]
            raise ReplayError(f"{name}: the levels of {codec} run from {first} to {last}")
    library = LIBRARIES[encoder.library]
    description = f"lib{encoder.library} {library.version()}"
    if colon or codec in ("lz4hc", "zstd"):
        description += f", {'acceleration' if codec == 'lz4' else 'level'} {level}"
    symbol, convention = (
        _DECODERS[encoder.library] if op == "decompress" else (encoder.symbol, encoder.convention)
    )
    return Kernel(name, op, name, description, convention, symbol, library.soname, level=level)
