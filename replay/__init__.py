"""Replay real PostgreSQL WAL and TOAST values through pglz and rival codecs."""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from replay.advice.run import advise as advise
    from replay.bench.run import benchmark as benchmark
    from replay.capturing.files import capture_files as capture_files
    from replay.capturing.pgbench import capture_pgbench as capture_pgbench
    from replay.capturing.server import capture_server as capture_server
    from replay.cases.run import run_case as run_case
    from replay.diagnosis import doctor as doctor
    from replay.kernels.listing import list_kernels as list_kernels
    from replay.profile.run import profile_command as profile_command
    from replay.profile.run import profile_file as profile_file
    from replay.profile.run import profile_process as profile_process
    from replay.profile.run import profile_replay as profile_replay
    from replay.profile.run import profile_server as profile_server
    from replay.reading import Reading as Reading
    from replay.reading import read as read
    from replay.reading import scan as scan
    from replay.report.run import write_report as write_report
    from replay.selection import Selection as Selection
    from replay.trace import Trace as Trace

# Loaded on first use, so that `replay --help` and `replay.pglz` do not wait for NumPy.
_HOMES = {
    "Reading": "reading",
    "Selection": "selection",
    "Trace": "trace",
    "advise": "advice.run",
    "benchmark": "bench.run",
    "capture_files": "capturing.files",
    "capture_pgbench": "capturing.pgbench",
    "capture_server": "capturing.server",
    "doctor": "diagnosis",
    "list_kernels": "kernels.listing",
    "profile_command": "profile.run",
    "profile_file": "profile.run",
    "profile_process": "profile.run",
    "profile_replay": "profile.run",
    "profile_server": "profile.run",
    "read": "reading",
    "run_case": "cases.run",
    "scan": "reading",
    "write_report": "report.run",
}


def __dir__() -> list[str]:
    return [*globals(), *_HOMES]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'replay' has no attribute {name!r}")
    return getattr(importlib.import_module(f"replay.{_HOMES[name]}"), name)
