"""What every result records about where it was made."""

import os
import platform
import re
from pathlib import Path

import replay
from replay.cyext.cpu import compiler
from replay.system import cpu, libraries
from replay.system.files import Json


def describe() -> Json:
    """Nothing here names the host or a user, since results get posted."""
    cpuinfo = Path("/proc/cpuinfo").read_text(errors="replace")
    fields = dict(re.findall(r"^(model name|cpu family|model|CPU part)\s*: (.*)", cpuinfo, re.M))
    model = fields.pop("model name", platform.machine())
    details = ", ".join(f"{name} {value}" for name, value in fields.items())
    return {
        "cpu": f"{model} ({details})" if details else model,
        "cores": os.cpu_count(),
        "cpu_path": cpu.path(),
        "compiler": compiler(),
        "python": platform.python_version(),
        "libraries": libraries.versions(),
        "replay": replay.__version__,
    }
