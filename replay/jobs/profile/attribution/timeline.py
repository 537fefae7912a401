"""Which statement a process was working on at a given time."""

from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

import numpy as np

from replay.jobs.profile.attribution.records import STATEMENT
from replay.model.blobs import Array

_RECORDS_AT_ONCE = 1 << 20
# A process and a time share one sorting key. Steps of 64 ns leave room for three days.
_TIME_BITS, _STEP_BITS = 42, 6


class Statements(NamedTuple):
    """One entry for each moment that was asked about."""

    query_ids: Array  # 0 where there is none, or it is unknown.
    executions: Array  # When each began, which tells them apart. 0 before a process's first.


class Timeline:
    def __init__(self, records: BinaryIO, started: int) -> None:
        self._records = records
        self._started = started

    def batches(self) -> Iterator[Array]:
        self._records.seek(0)
        while block := self._records.read(_RECORDS_AT_ONCE * STATEMENT.itemsize):
            yield np.frombuffer(block, STATEMENT)

    def _keys(self, pids: Array, times: Array) -> Array:
        steps = np.maximum(times.astype(np.int64) - self._started, 0) >> _STEP_BITS
        keys: Array = pids.astype(np.uint64) << _TIME_BITS | steps.astype(np.uint64)
        return keys

    def at(self, pids: Array, times: Array) -> Statements:
        wanted = self._keys(pids, times)
        found = Statements(np.zeros(len(wanted), np.int64), np.zeros(len(wanted), np.uint64))
        for records in self.batches():
            keys = self._keys(records["pid"], records["since"])
            order = np.argsort(keys, kind="stable")
            before = np.searchsorted(keys[order], wanted, side="right") - 1
            latest = order[before]
            applies = (before >= 0) & (records["pid"][latest] == pids)
            applies &= records["since"][latest] >= found.executions
            found.query_ids[applies] = records["query_id"][latest[applies]]
            found.executions[applies] = records["since"][latest[applies]]
        return found
