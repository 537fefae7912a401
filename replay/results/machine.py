"""What every result records about where it was made."""

import os
import platform
import re
from pathlib import Path

from msgspec import Struct

import replay
from replay.cyext.cpu import compiler
from replay.kernels.table import library_versions
from replay.system import cpu


class Machine(Struct):
    """Nothing here names the host or a user, since results get posted."""

    cpu: str
    cores: int | None
    cpu_path: str
    compiler: str
    python: str
    libraries: dict[str, str]
    replay: str


def this_machine() -> Machine:
    cpuinfo = Path("/proc/cpuinfo").read_text(errors="replace")
    fields = dict(re.findall(r"^(model name|cpu family|model|CPU part)\s*: (.*)", cpuinfo, re.M))
    model = fields.pop("model name", platform.machine())
    details = ", ".join(f"{name} {value}" for name, value in fields.items())
    return Machine(
        cpu=f"{model} ({details})" if details else model,
        cores=os.cpu_count(),
        cpu_path=cpu.path(),
        compiler=compiler(),
        python=platform.python_version(),
        libraries=library_versions(),
        replay=replay.__version__,
    )
