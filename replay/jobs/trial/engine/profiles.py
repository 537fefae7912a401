"""Profile an arm's server through a task. Sampling slows a server, so no such run is timed."""

import time

from replay.jobs.profile import perf
from replay.jobs.profile.result import ProfileResult, profile_result
from replay.jobs.profile.share import Analysis
from replay.jobs.trial.engine.script import Script
from replay.jobs.trial.engine.server import Server
from replay.jobs.trial.engine.tasks import Task


def profile(server: Server, task: Task, seconds: float, only: str = "") -> ProfileResult | None:
    """A script runs for `seconds`. Any other task runs one round, which takes about that long.

    `task` must have been measured. `only` keeps one kind of process. None if nothing was sampled.
    """
    perf.require()
    whose = f"the {only} process" if only else "the server"
    with (
        task.session(server, seed=0) as turn,
        perf.attached(server.cluster.pid, whose, seconds=seconds) as recording,
    ):
        deadline = time.monotonic() + seconds
        for _ in range(task.turns):
            turn()
        while isinstance(task, Script) and time.monotonic() < deadline:
            turn()
    server.halt()
    if only:
        analysis = Analysis(recording)
        recording.keep(lambda stack: analysis.process_kind(stack) == only)
    return profile_result(recording, "process") if recording.samples else None
