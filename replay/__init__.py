"""Replay real PostgreSQL WAL and TOAST values through pglz and rival codecs."""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from replay.api.case import run_case as run_case
    from replay.api.profile import profile_command as profile_command
    from replay.api.profile import profile_file as profile_file
    from replay.api.profile import profile_process as profile_process
    from replay.api.profile import profile_server as profile_server
    from replay.api.profile_replay import profile_replay as profile_replay
    from replay.api.trial import trial as trial
    from replay.jobs.advice.run import advise as advise
    from replay.jobs.bench.run import benchmark as benchmark
    from replay.jobs.capture.files import capture_files as capture_files
    from replay.jobs.capture.pgbench import capture_pgbench as capture_pgbench
    from replay.jobs.capture.server import capture_server as capture_server
    from replay.jobs.doctor.run import doctor as doctor
    from replay.jobs.kernels.run import list_kernels as list_kernels
    from replay.jobs.scan.run import scan as scan
    from replay.model.selection import Selection as Selection
    from replay.report.run import write_report as write_report
    from replay.trace.reading import Reading as Reading
    from replay.trace.reading import read as read
    from replay.trace.trace import Trace as Trace

# Loaded on first use, so that `replay --help` and `replay.pglz` do not wait for NumPy.
_HOMES = {
    "Reading": "trace.reading",
    "Selection": "model.selection",
    "Trace": "trace.trace",
    "advise": "jobs.advice.run",
    "benchmark": "jobs.bench.run",
    "capture_files": "jobs.capture.files",
    "capture_pgbench": "jobs.capture.pgbench",
    "capture_server": "jobs.capture.server",
    "doctor": "jobs.doctor.run",
    "list_kernels": "jobs.kernels.run",
    "profile_command": "api.profile",
    "profile_file": "api.profile",
    "profile_process": "api.profile",
    "profile_replay": "api.profile_replay",
    "profile_server": "api.profile",
    "read": "trace.reading",
    "run_case": "api.case",
    "scan": "jobs.scan.run",
    "trial": "api.trial",
    "write_report": "report.run",
}


def __dir__() -> list[str]:
    return [*globals(), *_HOMES]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'replay' has no attribute {name!r}")
    return getattr(importlib.import_module(f"replay.{_HOMES[name]}"), name)
