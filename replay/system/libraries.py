"""Load shared libraries."""

import ctypes
import functools
import os
from dataclasses import dataclass

from replay.errors import UnavailableError

# Deep binding keeps a library's own pglz_decompress from resolving to another of that name.
_PRIVATE = os.RTLD_NOW | os.RTLD_LOCAL | os.RTLD_DEEPBIND


@functools.cache
def open_library(path: str) -> ctypes.CDLL:
    # The system's libraries, which are named without a folder, have no rival symbols.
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
