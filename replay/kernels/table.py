"""The one table of codecs: their libraries, their functions, and their names in a profile."""

import contextlib
from dataclasses import dataclass, field

from replay.cyext.convention import Convention
from replay.errors import ReplayError, UnavailableError
from replay.kernels.kernel import Kernel, Op
from replay.system.libraries import Library


@dataclass(frozen=True)
class Function:
    """A function of a codec's library, as the server calls it."""

    symbol: str
    convention: Convention
    levels: range = range(0)
    default_level: int = 0
    level_name: str = "level"


@dataclass(frozen=True)
class Codec:
    symbols: str  # A pattern for the start of its functions' names in a profile.
    places: str  # A pattern for the start of the names of its libraries and source files.
    library: Library | None = None  # pglz has none; its kernels are ours or PostgreSQL's.
    decoder: Function | None = None
    encoders: dict[str, Function] = field(default_factory=dict)  # By the name of the kernel.


CODECS = {
    "pglz": Codec(
        # pglz_decompress_datum and its like are left out, as they are the server's wrappers.
        symbols=r"pglz_(?!\w*_datum|maximum|calls)|(classic|fast|turbo)_(de|en)code",
        places=r"libpglz_|(classic|fast|turbo)_(de|en)code|decode_\w+\.pxd|match_copy\.",
    ),
    "lz4": Codec(
        symbols=r"LZ4(HC|F)?_",
        places=r"liblz4",
        library=Library("liblz4.so.1", "liblz4-1", "LZ4_versionString"),
        decoder=Function("LZ4_decompress_safe", Convention.LZ4),
        encoders={
            "lz4": Function(
                "LZ4_compress_fast", Convention.LZ4_WITH_LEVEL, range(1, 65538), 1, "acceleration"
            ),
            "lz4hc": Function("LZ4_compress_HC", Convention.LZ4_WITH_LEVEL, range(1, 13), 9),
        },
    ),
    "zstd": Codec(
        symbols=r"(ZSTD|HUF|FSE|HIST)(v\d+)?_",
        places=r"libzstd",
        library=Library("libzstd.so.1", "libzstd1", "ZSTD_versionString"),
        decoder=Function("ZSTD_decompress", Convention.ZSTD),
        encoders={
            "zstd": Function("ZSTD_compress", Convention.ZSTD_WITH_LEVEL, range(-131072, 23), 3)
        },
    ),
    "snappy": Codec(
        symbols=r"snappy(::|_)",
        places=r"libsnappy",
        library=Library("libsnappy.so.1", "libsnappy1v5"),
        decoder=Function("snappy_uncompress", Convention.SNAPPY),
        encoders={"snappy": Function("snappy_compress", Convention.SNAPPY)},
    ),
}

LIBRARIES = {name: codec.library for name, codec in CODECS.items() if codec.library}
# From the name of each kernel that a library provides to the name of its codec.
LIBRARY_KERNELS = {kernel: name for name, codec in CODECS.items() for kernel in codec.encoders}


def library_versions() -> dict[str, str]:
    """The version of each codec library that this system has."""
    found = {}
    for name, library in LIBRARIES.items():
        with contextlib.suppress(UnavailableError):
            found[name] = library.version()
    return found


def _level(spec: str, encoder: Function) -> int:
    name, colon, given = spec.partition(":")
    if not colon:
        return encoder.default_level
    if not encoder.levels:
        raise ReplayError(f"{spec}: {name} has no levels")
    if not given.removeprefix("-").isdecimal() or int(given) not in encoder.levels:
        first, last = encoder.levels[0], encoder.levels[-1]
        raise ReplayError(f"{spec}: the levels of {name} run from {first} to {last}")
    return int(given)


def library_kernel(spec: str, op: Op) -> Kernel:
    """`spec` is a kernel's name with an optional level, such as `zstd:9`."""
    name = spec.partition(":")[0]
    codec_name = LIBRARY_KERNELS[name]
    codec, library = CODECS[codec_name], LIBRARIES[codec_name]
    encoder = codec.encoders[name]
    level = _level(spec, encoder)
    description = f"lib{codec_name} {library.version()}"
    if spec != name or encoder.default_level > 1:
        description += f", {encoder.level_name} {level}"
    function = codec.decoder if op == "decompress" else encoder
    assert function
    return Kernel(
        name=spec,
        op=op,
        codec=spec,
        description=description,
        convention=function.convention,
        symbol=function.symbol,
        library=library.soname,
        level=level,
    )
