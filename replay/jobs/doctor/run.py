"""What works on this machine, and the remedy for what does not. It changes no setting."""

import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable

import numpy as np

from replay import pglz
from replay.errors import ReplayError
from replay.jobs.profile.attribution import check as probes
from replay.jobs.profile.replayed import profile_replay
from replay.jobs.profile.stacks import Profiler
from replay.kernels import registry
from replay.kernels.table import LIBRARIES
from replay.postgres import installation
from replay.postgres.cluster import check_server_reaches_tmpdir, temporary_cluster
from replay.results import words
from replay.results.doctor import Check, DoctorResult
from replay.system import processes
from replay.system.files import StrPath, check_scratch_runs_code, scratch_folder, unfit_tmpdir
from replay.system.progress import Progress, silent
from replay.trace.reading import Reading

_NOISY = 0.05
_ROOM_FOR_A_JOB = 2 << 30


def _payload() -> bytes:
    return (np.random.default_rng(0).zipf(1.5, 1 << 17) % 1000).tobytes()


def _temporary_folder() -> str:
    check_scratch_runs_code()
    check_server_reaches_tmpdir()
    free = shutil.disk_usage(tempfile.gettempdir()).free
    if free < _ROOM_FOR_A_JOB:
        raise unfit_tmpdir(
            f"has only {words.size(free)} free",
            f"a folder with {words.size(_ROOM_FOR_A_JOB)}, which a profile or a trial can need",
        )
    return f"It has {words.size(free)} free."


def _server(pg: StrPath | None) -> str:
    found = installation.find(pg)
    found.program("pgbench")
    with temporary_cluster(found) as cluster:
        methods = ", ".join(cluster.choices("wal_compression") or ["pglz"])
    return f"{found.version} started and stopped; wal_compression has {methods}"


def _profiler(name: Profiler) -> str:
    with scratch_folder() as folder:
        payload = folder / "payload"
        payload.write_bytes(_payload())
        result = profile_replay(
            payload, "pglz-hacked", reading=Reading(slice_size="8k"), seconds=0.7, profiler=name
        )
    if not result.decompression.share:
        raise ReplayError(
            f"{name} took {result.samples} samples but named no decoder; reinstall replay "
            "without stripping its symbols"
        )
    return f"{result.samples} samples, {result.whole_stacks:.0%} whole, of {result.denominator}"


def _noise() -> str:
    raw = _payload()
    stream = pglz.compress(raw) or b""
    times = []
    for _ in range(50):
        start = time.perf_counter()
        for _ in range(20):
            pglz.decompress(stream, len(raw))
        times.append(time.perf_counter() - start)
    low, middle, high = statistics.quantiles(times)
    spread = f"the middle half of 50 equal runs spreads over {(high - low) / middle:.1%}"
    if high - low > _NOISY * middle:
        raise ReplayError(f"{spread}; stop other work, or use --rigorous and --affinity")
    return spread


def _tuning() -> str:
    command = [sys.executable, "-m", "pyperf", "system", "show"]
    with processes.child(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as show:
        shown = show.communicate()[0]
    section = re.search(r"Advices\n=+\n\n(.*?)(\n\n|\Z)", shown, re.DOTALL)
    # It also advises a sample rate of 1, which would leave perf with nothing to say.
    lines = section[1].strip().splitlines() if section else []
    if advice := "; ".join(line for line in lines if not line.startswith("Perf event")):
        raise ReplayError(f"optional, for steadier times, `pyperf system show` advises: {advice}")
    if "System state" not in shown:
        raise ReplayError(f"`pyperf system show` failed: {processes.last_lines(shown, 1)}")
    return "`pyperf system show` has no advice"


def doctor(pg: StrPath | None = None, progress: Progress = silent) -> DoctorResult:
    rows: list[Check] = []
    checks: dict[str, Callable[[], str]] = {
        "temporary folder": _temporary_folder,
        "PostgreSQL server": lambda: _server(pg),
        "PostgreSQL's pglz": lambda: registry.resolve("postgres", "decompress", pg).description,
        **{f"lib{name}": library.version for name, library in LIBRARIES.items()},
        "perf": lambda: _profiler("perf"),
        "probes": lambda: probes.try_on_own_server(installation.find(pg)),
        "py-spy": lambda: _profiler("py-spy"),
        "noise": _noise,
        "system tuning": _tuning,
    }
    for name, check in checks.items():
        progress(f"checking {name}", len(rows) / len(checks))
        try:
            rows.append(Check(name, ok=True, detail=check()))
        except ReplayError as error:
            rows.append(Check(name, ok=False, detail=str(error)))
    return DoctorResult(checks=rows)
