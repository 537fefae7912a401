"""Profile the replay of an input through one kernel."""

import os
import subprocess
from pathlib import Path

import msgspec

from replay.errors import KernelError, ReplayError, UnavailableError
from replay.jobs.bench import handover, sample, timing
from replay.jobs.profile import perf, pyspy
from replay.jobs.profile.result import profile_result
from replay.jobs.profile.stacks import Profiler, Recording
from replay.jobs.profile.symbols import Codec
from replay.kernels import registry
from replay.results.bench import Stages
from replay.results.profile import DECOMPRESSION, ProfileResult
from replay.system import processes
from replay.system.files import StrPath, scratch_folder
from replay.system.progress import Progress, silent
from replay.trace.reading import Paths, Reading
from replay.trace.trace import Trace

_USUAL_SECONDS = {"perf": 5, "py-spy": 10}  # py-spy takes fewer samples a second.
_MOST_BYTES = 64 << 20


def _perf_or_else_py_spy(profiler: Profiler | None, notes: list[str]) -> Profiler:
    try:
        if profiler != "py-spy":
            perf.require()
    except UnavailableError as error:
        if profiler:
            raise
        notes.append(f"Profiled with py-spy, because {error}.")
        return "py-spy"
    return profiler or "perf"


def _input_name(source: Paths | Trace) -> str:
    if isinstance(source, Trace):
        return "a trace"
    if isinstance(source, str | os.PathLike):
        return Path(source).name or str(source)
    return _input_name(source[0]) + (f" and {len(source) - 1} more" if len(source) > 1 else "")


def _next_line(player: subprocess.Popen[str]) -> str:
    assert player.stdout
    if line := player.stdout.readline():
        return line
    raise ReplayError(f"the replay {processes.describe_exit(player.wait())}")


def _record(
    saved_replay: Path, seconds: float, profiler: Profiler, whose: str
) -> tuple[Recording, Stages]:
    module = processes.python_module("replay.jobs.profile.player")
    with processes.child(
        [*module, saved_replay, str(seconds)],
        env=os.environ | processes.ONE_BLAS_THREAD,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as player:
        _next_line(player)  # It is ready.
        with (
            pyspy.attached(player.pid, whose)
            if profiler == "py-spy"
            else perf.attached(player.pid, whose, seconds=seconds, cores=1)
        ) as recorder:
            print(file=player.stdin, flush=True)
            stages = msgspec.json.decode(_next_line(player), type=Stages)
    return recorder.recording, stages


def profile_replay(
    source: Paths | Trace,
    kernel: str | None = None,
    *,
    reading: Reading | None = None,
    seconds: float | None = None,
    profiler: Profiler | None = None,
    pg: StrPath | None = None,
    progress: Progress = silent,
) -> ProfileResult:
    """The replay of `source` through one kernel, by default PostgreSQL's own."""
    lineup = registry.line_up([kernel or "memcpy"], "decompress", pg)
    chosen = lineup.kernels[-1 if kernel else 0]
    if chosen.codec == "none":
        raise ReplayError("memcpy is no codec, so a profile would show no decompression")
    notes = [] if kernel else lineup.notes
    profiler = _perf_or_else_py_spy(profiler, notes)
    taken = sample.take(source, reading or Reading(), "decompress", progress, budget=_MOST_BYTES)
    for failure in timing.measure(taken.workload, [chosen], None, progress=progress).failures:
        raise KernelError(f"{failure.kernel} {failure.problem}, on {failure.unit}")
    whose = f"the replay through {chosen.name} (not of a server)"
    progress(f"profiling with {profiler}", None)
    with scratch_folder() as folder:
        handover.save(taken.replay(chosen, folder), folder / "replay")
        seconds = seconds or _USUAL_SECONDS[profiler]
        recording, stages = _record(folder / "replay", seconds, profiler, whose)
    recording.notes += [*notes, *taken.notes]
    libraries = {}
    if chosen.codec == "pglz" and chosen.library:
        libraries[Path(chosen.library).name] = Codec("pglz", DECOMPRESSION)
    workload = f"the replay of {_input_name(source)} through {chosen.name}"
    result = profile_result(recording, "replay", workload, libraries)
    result.stages, result.digest = stages, taken.summary.digest
    return result
