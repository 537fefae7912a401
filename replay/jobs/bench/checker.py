"""The process that checks each kernel's output on every unit, before anything is timed."""

import sys
from pathlib import Path

import numpy as np

from replay.cyext import guarded
from replay.errors import UnavailableError
from replay.jobs.bench import handover
from replay.jobs.bench.handover import IDLE, Checked, Contest, Heartbeat
from replay.model.blobs import spans
from replay.system import processes

_AT_ONCE = 8 << 20


def check(contest: Contest, index: int, heartbeat: Heartbeat) -> Checked:
    contestant = contest.contestants[index]
    heartbeat.enter(index)
    try:
        entry = contestant.kernel.load()
    except UnavailableError as error:
        return Checked(fault=str(error), unloadable=True)
    inverse = contestant.inverse.load() if contestant.inverse else None
    returned, calls = np.zeros(len(contest.raw.sizes), np.int64), 0
    for span in spans(contest.raw.sizes, _AT_ONCE):
        active = np.flatnonzero(contestant.payload.sizes[span])
        source = contestant.payload.read(span).select(active)
        raw = contest.raw.read(span).select(active)
        results = np.zeros(len(active), np.int64)
        heartbeat.enter(index, calls)
        fault = guarded.check(
            entry,
            inverse,
            source.jobs(contestant.kernel.capacities(raw.sizes)),
            source.data,
            raw.jobs(raw.sizes),
            raw.data,
            results,
            heartbeat.cells,
        )
        if fault:
            return Checked(fault=fault, call=heartbeat.call)
        returned[span][active] = results
        calls += len(active)
    return Checked(returned)


def main(folder: Path, first: int) -> None:
    processes.forbid_core_files()
    contest, heartbeat = handover.load(folder / "contest"), Heartbeat(folder)
    for index in range(first, len(contest.contestants)):
        checked = check(contest, index, heartbeat)
        heartbeat.enter(IDLE)
        handover.save(checked, folder / f"checked-{index}")
        if checked.fault:  # It may have damaged this process, so the next starts afresh.
            return


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
