from typing import Any

from numpy.typing import NDArray
from typing_extensions import Buffer

PAGE_SIZE: int
PAGE_IMAGE: int
INLINE_DATUM: int
EXTERNAL_DATUM: int
SLICE: int
METHOD_NONE: int
METHOD_PGLZ: int
METHOD_LZ4: int
METHOD_ZSTD: int
INFERRED: int
REBUILT: int

def unit_row() -> Buffer: ...
def add_up(rows: NDArray[Any], header_bytes: NDArray[Any], sums: NDArray[Any]) -> None: ...
