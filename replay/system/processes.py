"""Child processes that fail loudly and never outlive their block."""

import contextlib
import os
import re
import resource
import shlex
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from replay.errors import ReplayError, UnavailableError
from replay.system import janitor
from replay.system.files import StrPath

ONE_BLAS_THREAD = {"OPENBLAS_NUM_THREADS": "1"}  # Its idle threads spin, and we need none.
STDERR = 2  # The descriptor, since sys.stderr may be missing, or no file at all.


def python_module(name: str) -> list[str]:
    """The command that runs one of our modules, whatever the current folder holds."""
    return [sys.executable, "-P", "-m", name]


def forbid_core_files() -> None:
    """For a process that runs a user's kernel: if that crashed, the file would hold their data."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def held(command: Sequence[StrPath]) -> list[StrPath]:
    """The command, made to wait for the end of its stdin, so that a profiler can attach first."""
    return ["/bin/sh", "-c", 'read -r _; exec "$@"', "sh", *command]


def program_name(first_word: StrPath) -> str:
    """How to name a user's command. A first word that is no plain path may hold a password."""
    is_plain = re.fullmatch(r"[\w./+-]+", os.fspath(first_word)) or shutil.which(first_word)
    return os.path.basename(first_word) if is_plain else "the command"


def describe_exit(status: int) -> str:
    if status < 0:
        return f"was killed by {signal.Signals(-status).name}"
    return f"exited with status {status}"


def last_lines(text: str, count: int = 8) -> str:
    return "\n".join(text.strip().splitlines()[-count:])


@contextlib.contextmanager
def child(
    command: Sequence[StrPath], *, stop: signal.Signals = signal.SIGKILL, **options: Any
) -> Iterator[subprocess.Popen[Any]]:
    """Start a process in a group of its own, and end that group on leaving or on our death."""
    options.setdefault("stdin", subprocess.DEVNULL)
    janitor.start()
    try:
        process = subprocess.Popen(command, start_new_session=True, **options)
    except OSError as error:
        raise UnavailableError(f"cannot run {command[0]}: {error.strerror}") from error
    with janitor.ending_group(process.pid, stop), process:
        try:
            yield process
        finally:
            if stop != signal.SIGKILL and process.poll() is None:
                process.send_signal(stop)
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(janitor.GRACE_SECONDS)
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def run(command: Sequence[StrPath], **options: Any) -> str:
    """Run a command to its end and return what it printed."""
    pipes: dict[str, Any] = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with child(command, text=True, errors="replace", **pipes | options) as process:
        output, errors = process.communicate()
    if process.returncode:
        program = shlex.quote(os.path.basename(command[0]))
        said = last_lines(errors or output or "")
        raise ReplayError(f"{program} {describe_exit(process.returncode)}:\n{said}")
    return output or ""
