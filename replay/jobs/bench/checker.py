"""The process that checks each kernel's output on every unit, before anything is timed."""

import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from replay.cyext import guarded
from replay.errors import UnavailableError
from replay.jobs.bench import job as jobs
from replay.model.blobs import Array
from replay.system import processes


@dataclass(frozen=True)
class Checked:
    returned: Array | None = None  # By each call.
    fault: str | None = None
    unit: int = jobs.IDLE
    unloadable: bool = False


def check(job: jobs.Job, index: int, heartbeat: jobs.Heartbeat) -> Checked:
    contestant = job.contestants[index]
    heartbeat.enter(index)
    try:
        entry = contestant.kernel.load()
    except UnavailableError as error:
        return Checked(fault=str(error), unloadable=True)
    active = np.flatnonzero(contestant.payload.sizes)
    source, raw = contestant.payload.mapped().select(active), job.raw.mapped().select(active)
    returned = np.zeros(len(active), np.int64)
    fault = guarded.check(
        entry,
        contestant.inverse.load() if contestant.inverse else None,
        source.jobs(contestant.kernel.capacities(raw.sizes)),
        source.data,
        raw.jobs(raw.sizes),
        raw.data,
        returned,
        heartbeat.cells,
    )
    return Checked(returned, fault, heartbeat.unit)


def main(folder: Path, first: int) -> None:
    processes.forbid_core_files()
    job, heartbeat = jobs.load(folder / "job"), jobs.Heartbeat(folder)
    for index in range(first, len(job.contestants)):
        checked = check(job, index, heartbeat)
        heartbeat.enter(jobs.IDLE)
        jobs.save(vars(checked), folder / f"checked-{index}")
        if checked.fault:  # It may have damaged this process, so the next starts afresh.
            return


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
