"""Name the statements that are still running when a profile ends, since no probe sees their end."""

import contextlib
import os

import numpy as np

from replay.jobs.profile.attribution import uprobes
from replay.jobs.profile.attribution.binary import OWN_STATUS, ServerBinary
from replay.jobs.profile.attribution.records import NOTHING_OPEN, STATEMENT, Maps
from replay.model.blobs import Array


def _shown_query_id(pid: int, binary: ServerBinary) -> int:
    assert binary.query_id_offset is not None
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:

        def word_at(address: int) -> int:
            return int.from_bytes(os.pread(memory.fileno(), 8, address), "little", signed=True)

        status = word_at(binary.base + binary.address(OWN_STATUS))
        return status and word_at(status + binary.query_id_offset)


def statements(server: int, binary: ServerBinary, maps: Maps) -> Array:
    """Records like those that the probes would send. The probes must still be on."""
    found = []
    for pid in uprobes.children(server) if binary.query_id_offset is not None else ():
        since, sent_id = maps.open_statement(pid)
        if since == NOTHING_OPEN:
            continue
        with contextlib.suppress(OSError):  # The process has ended.
            query_id = _shown_query_id(pid, binary)
            if query_id not in (0, sent_id) and maps.open_statement(pid)[0] == since:
                found.append((since, query_id, pid))
    return np.array(found, STATEMENT)
