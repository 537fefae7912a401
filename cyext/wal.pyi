from typing_extensions import Buffer

class Walker:
    stop: int
    stop_lsn: int
    timeline: int
    first_link: int
    first_read: int
    last_read: int
    read_end: int
    records: int
    record_bytes: int
    padded_bytes: int
    first_lsn: int
    last_lsn: int
    fingerprint: int
    first_commit_lsn: int
    last_commit_lsn: int
    first_commit: int
    last_commit: int
    def __init__(
        self,
        crc: int,
        major: int,
        magic: int,
        segment_size: int,
        start: int,
        end: int,
        *,
        count_from: int = 0,
        count_to: int = ...,
        keep_images: bool = False,
        keep_heap_records: bool = False,
        keep_records: bool = False,
    ) -> None: ...
    def feed(self, pages: Buffer) -> bool: ...
    def finish(self) -> None: ...
    def take(self) -> tuple[bytes, bytes, bytes, list[tuple[int, int, int]]]: ...
    def take_records(self) -> bytes: ...
    def find_valid(self, pages: Buffer, lsn: int) -> int: ...
