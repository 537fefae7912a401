from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

def datum_in_page(
    page: bytes, line: int, xmin: int, lengths: Sequence[int], alignments: Sequence[int]
) -> bytes | None: ...
def restore_pages(raw: NDArray[Any], images: NDArray[Any], pages: NDArray[Any]) -> None: ...
