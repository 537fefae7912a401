"""Which code path runs on this CPU, and what built these modules."""

import functools
import importlib
import os

from simd cimport cpu_runs_avx2, cpu_runs_avx512, cpu_runs_neon

from replay.errors import ReplayError


cdef extern from "limits.h":
    const int CHAR_MIN

cdef extern from *:
    const char *REPLAY_COMPILER

# PostgreSQL's compressor hashes plain chars, so its bytes depend on this.
CHAR_IS_SIGNED = CHAR_MIN < 0


def paths():
    """The code paths that run here, fastest first."""
    runs = {
        "avx512": cpu_runs_avx512(),
        "avx2": cpu_runs_avx2(),
        "neon": cpu_runs_neon(),
        "portable": True,
    }
    return tuple([name for name in runs if runs[name]])


@functools.cache
def path():
    """The fastest path, or the one that REPLAY_CPU names."""
    chosen = os.environ.get("REPLAY_CPU") or paths()[0]
    if chosen not in paths():
        raise ReplayError(f"REPLAY_CPU={chosen}: this CPU runs only {', '.join(paths())}")
    return chosen


def load(module, on_path=None):
    """One of the Cython modules that are built once for each path."""
    return importlib.import_module(f"replay.cyext.{module}_{on_path or path()}")


def compiler():
    return REPLAY_COMPILER.decode()
