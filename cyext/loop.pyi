from typing import Any

from numpy.typing import NDArray
from typing_extensions import Buffer

def blank_call() -> Buffer: ...
def run(
    entry: tuple[int, int, int],
    calls: NDArray[Any],
    source: NDArray[Any],
    target: NDArray[Any],
    results: NDArray[Any],
) -> float: ...
def checksum(crc: int, data: Buffer | NDArray[Any]) -> int: ...
