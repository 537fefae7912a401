from typing import Any

from numpy.typing import NDArray

class Writer:
    lsn: int
    def __init__(
        self,
        crc: int,
        major: int,
        magic: int,
        timeline: int,
        system_id: int,
        segment_size: int,
        lsn: int,
    ) -> None: ...
    def write(
        self, records: bytes, images: NDArray[Any], sizes: NDArray[Any], methods: NDArray[Any]
    ) -> bytes: ...
    def switch_segment(self) -> int: ...
