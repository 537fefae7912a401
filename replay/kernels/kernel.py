"""The description of a kernel, from which any process can load it."""

import ctypes
import importlib
from dataclasses import dataclass
from typing import Literal

import numpy as np

from replay.cyext.convention import Convention
from replay.errors import UnavailableError
from replay.model.blobs import COPY, Array, Entry
from replay.system.libraries import open_library

Op = Literal["decompress", "compress"]

PGLZ_CONVENTIONS = {"decompress": Convention.PGLZ_DECOMPRESS, "compress": Convention.PGLZ_COMPRESS}

_STRATEGY = "PGLZ_strategy_default"


@dataclass(frozen=True)
class Kernel:
    name: str
    op: Op
    codec: str
    description: str
    convention: int
    symbol: str = ""
    library: str = ""  # A shared library that exports `symbol`.
    module: str = ""  # For our own kernels, the Cython module with the same code as `library`.
    level: int = 0
    from_user: bool = False

    def load(self) -> Entry:
        if self.module:
            addresses = importlib.import_module(self.module).ADDRESSES
            return Entry(addresses[self.symbol], self.convention)
        if not self.library:
            return COPY
        try:
            library = open_library(self.library)
            address = ctypes.cast(library[self.symbol], ctypes.c_void_p).value or 0
        except (OSError, AttributeError) as error:
            reason = str(error).removeprefix(f"{self.library}: ")
            raise UnavailableError(f"{self.name}: cannot be loaded: {reason}") from error
        option = self.level
        # A patch may have tuned the default strategy, or changed its layout.
        if self.convention == Convention.PGLZ_COMPRESS and hasattr(library, _STRATEGY):
            option = ctypes.c_void_p.in_dll(library, _STRATEGY).value or 0
        return Entry(address, self.convention, option)

    def capacities(self, raw_sizes: Array) -> Array:
        """The output room that each unit gets."""
        if self.op == "decompress" or self.codec == "none":
            return raw_sizes
        if self.codec == "pglz":
            return raw_sizes + 4
        # This is above the worst cases of snappy, lz4 and zstd.
        return np.asarray(raw_sizes + raw_sizes // 6 + 128)
