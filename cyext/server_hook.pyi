from typing_extensions import Buffer

COUNTERS_BYTES: int
RUNS_HERE: bool

def total_calls(counters_file: Buffer) -> dict[str, int]: ...
