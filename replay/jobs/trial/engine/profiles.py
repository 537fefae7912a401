"""Profile an arm's server through a task. Sampling slows a server, so no such run is timed."""

import time

from replay.jobs.profile import perf
from replay.jobs.profile.analysis import Analysis
from replay.jobs.profile.result import profile_result
from replay.jobs.trial.engine.script import Script
from replay.jobs.trial.engine.server import Server
from replay.jobs.trial.engine.tasks import Task
from replay.results.profile import ProfileResult


def profile(server: Server, task: Task, seconds: float, only: str = "") -> ProfileResult | None:
    """A script runs for `seconds`. Any other task runs one round, which takes about that long.

    `task` must have been measured. `only` keeps one kind of process. None if nothing was sampled.
    """
    perf.require()
    whose = f"the {only} process" if only else "the server"
    with (
        task.session(server, seed=0) as turn,
        perf.attached(
            server.cluster.pid, whose, seconds=seconds, stack_bytes=perf.DEEP_STACK
        ) as recorder,
    ):
        deadline = time.monotonic() + seconds
        for _ in range(task.turns):
            turn()
        while isinstance(task, Script) and task.is_repeatable and time.monotonic() < deadline:
            turn()
    server.halt()
    recording = recorder.recording
    if only:
        Analysis(recording).keep_only(only)
    return profile_result(recording, "process") if recording.samples else None
