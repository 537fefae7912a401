from typing import Any

from numpy.typing import NDArray

def check(
    entry: tuple[int, int, int],
    inverse: tuple[int, int, int] | None,
    calls: NDArray[Any],
    source: NDArray[Any],
    expected: NDArray[Any],
    raw: NDArray[Any],
    results: NDArray[Any],
    progress: NDArray[Any],
) -> str | None: ...
