"""Decode the reads that the probes saw, and mark those that repeat an earlier one."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from replay.jobs.profile.attribution import scaling
from replay.jobs.profile.attribution.records import PAGE_BYTES, Access
from replay.jobs.profile.attribution.timeline import Timeline
from replay.jobs.profile.attribution.watcher import Observations

_POINTER = struct.Struct("<2xIIII")
_INLINE_HEADER = struct.Struct("<II")
_SIZE_BITS = (1 << 30) - 1  # The other two name the compression method.
_LENGTH_WORD_BYTES = 4
_STATISTICS_TOAST_TABLES = (2840, 3430)  # Of pg_statistic and pg_statistic_ext_data.


class Read(NamedTuple):
    weight: float  # How many reads of the whole profile it stands for.
    pid: int
    query_id: int
    access: Access
    read_bytes: int
    full_bytes: int
    stored_bytes: int
    is_repeat: bool
    repeats_whole: bool  # Both this read and an earlier one wanted all of the value.
    is_statistics: bool
    caller: int  # Where in the server the value was asked for.
    database: int
    toast_table: int  # 0 for an inline value.
    file: int  # 0 if the row had been copied out of its page, as by a sort.
    page_key: bytes
    page_offset: int


def _access(probed: Access, offset: int, length: int, full_bytes: int) -> Access:
    """A slice that reaches a value's end needs all of it."""
    reaches_end = length < 0 or offset + length >= full_bytes
    return Access.WHOLE if probed == Access.PREFIX and reaches_end else probed


def decode(seen: Observations, timeline: Timeline, samples: scaling.ProbeSamples) -> Iterator[Read]:
    records = np.concatenate([turn.reads for turn in seen.turns])
    statements = timeline.at(records["pid"], records["time"])
    weights = scaling.weights(seen, timeline, samples, statements)
    pages, callers = records["page"], records["caller"]
    by_planner = np.zeros(len(records), bool)
    for reader in seen.statistics_readers:
        by_planner |= (reader.start <= callers) & (callers < reader.stop)
    # In a build with other pages, the probe has looked at the wrong buffer.
    files = np.where(pages["size_and_version"] & 0xFF00 == PAGE_BYTES, pages["file"], 0)
    fields = ["pid", "database", "access", "slice_offset", "slice_length", "address", "last_bytes"]
    # The values that each process has read in its current execution, and whether whole.
    earlier: dict[int, tuple[int, dict[object, bool]]] = {}
    for index, (weight, record) in enumerate(
        zip(weights.tolist(), records[fields].tolist(), strict=True)
    ):
        if not weight:
            continue
        pid, database, probed, offset, length, address, last_bytes = record
        header, page_key = records["header"][index].tobytes(), pages[index].tobytes()
        page_offset, file = int(records["page_offset"][index]), int(files[index])
        identity: object
        if header[0] == 1:
            raw_size, stored, value_id, toast_table = _POINTER.unpack_from(header)
            full_bytes, stored_bytes = raw_size - _LENGTH_WORD_BYTES, stored & _SIZE_BITS
            identity = toast_table, value_id
        elif probed == Access.COPY:
            continue  # An inline value is not fetched.
        else:
            stored, raw_size = _INLINE_HEADER.unpack_from(header)
            full_bytes, stored_bytes, toast_table = raw_size & _SIZE_BITS, stored >> 2, 0
            place = (file, int(pages["block"][index]), page_offset) if file else address
            identity = place, header, last_bytes

        execution = int(statements.executions[index])
        if pid not in earlier or earlier[pid][0] != execution:
            earlier[pid] = execution, {}
        access, was_whole = _access(Access(probed), offset, length, full_bytes), earlier[pid][1]
        is_repeat = identity in was_whole
        repeats_whole = access == Access.WHOLE and was_whole.get(identity, False)
        was_whole[identity] = access == Access.WHOLE or was_whole.get(identity, False)
        wanted = {Access.WHOLE: full_bytes, Access.PREFIX: offset + length}
        yield Read(
            weight=weight,
            pid=pid,
            query_id=int(statements.query_ids[index]),
            access=access,
            read_bytes=wanted.get(access, stored_bytes),
            full_bytes=full_bytes,
            stored_bytes=stored_bytes,
            is_repeat=is_repeat,
            repeats_whole=repeats_whole,
            is_statistics=bool(by_planner[index]) or toast_table in _STATISTICS_TOAST_TABLES,
            caller=int(callers[index]),
            database=database,
            toast_table=toast_table,
            file=file,
            page_key=page_key,
            page_offset=page_offset,
        )
