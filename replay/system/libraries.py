"""Load shared libraries, and say which codec libraries the system has."""

import contextlib
import ctypes
import functools
import os
from dataclasses import dataclass

from replay.errors import UnavailableError

# Deep binding keeps a library's own pglz_decompress from resolving to another of that name.
_PRIVATE = os.RTLD_NOW | os.RTLD_LOCAL | getattr(os, "RTLD_DEEPBIND", 0)


@functools.cache
def open_library(path: str) -> ctypes.CDLL:
    # Only files of our own making or the user's; the system's have no rival symbols.
    return ctypes.CDLL(path, _PRIVATE if os.sep in path else os.RTLD_LOCAL)


@dataclass(frozen=True)
class Library:
    soname: str
    package: str
    version_function: str = ""

    def version(self) -> str:
        try:
            library = open_library(self.soname)
        except OSError as error:
            raise UnavailableError(
                f"{self.soname} is missing; install the package {self.package}"
            ) from error
        if not self.version_function:
            return self.soname.rpartition(".")[2]
        function = library[self.version_function]
        function.restype = ctypes.c_char_p
        return str(function().decode())


LIBRARIES = {
    "lz4": Library("liblz4.so.1", "liblz4-1", "LZ4_versionString"),
    "zstd": Library("libzstd.so.1", "libzstd1", "ZSTD_versionString"),
    "snappy": Library("libsnappy.so.1", "libsnappy1v5"),
}


def versions() -> dict[str, str]:
    found = {}
    for name, library in LIBRARIES.items():
        with contextlib.suppress(UnavailableError):
            found[name] = library.version()
    return found
