"""Which statement a process was working on at a given time."""

from collections.abc import Iterator, Mapping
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
        self._running_at_start: dict[int, int] = {}

    def batches(self) -> Iterator[Array]:
        self._records.seek(0)
        while block := self._records.read(_RECORDS_AT_ONCE * STATEMENT.itemsize):
            yield np.frombuffer(block, STATEMENT)

    def _keys(self, pids: Array, times: Array) -> Array:
        steps = np.maximum(times.astype(np.int64) - self._started, 0) >> _STEP_BITS
        keys: Array = pids.astype(np.uint64) << _TIME_BITS | steps.astype(np.uint64)
        return keys

    def add_running(self, query_ids: Mapping[int, int], seen_by: int) -> None:
        """Statements that the server showed as running, by process, no later than `seen_by`.

        They count only for processes that had begun no statement since the probes were there.
        """
        pids = np.array(list(query_ids), np.int64)
        is_older = self.at(pids, np.full(len(pids), seen_by)).executions == 0
        self._running_at_start = {pid: query_ids[pid] for pid in pids[is_older].tolist()}

    def at(self, pids: Array, times: Array) -> Statements:
        wanted = self._keys(pids, times)
        found = Statements(np.zeros(len(wanted), np.int64), np.zeros(len(wanted), np.uint64))
        for pid, query_id in self._running_at_start.items():
            found.query_ids[pids == pid] = query_id
        for records in self.batches():
            keys = self._keys(records["pid"], records["since"])
            order = np.argsort(keys, kind="stable")
            before = np.searchsorted(keys[order], wanted, side="right") - 1
            latest = order[before]
            applies = (before >= 0) & (records["pid"][latest] == pids)
            found.query_ids[applies] = records["query_id"][latest[applies]]
            found.executions[applies] = records["since"][latest[applies]]
        return found
