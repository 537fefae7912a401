"""Run a user's command. Its words may hold a password, so only its program is ever named."""

import contextlib
import os
import re
import shlex
import shutil
import signal
import subprocess
from collections.abc import Iterator, Sequence

from replay.errors import ReplayError
from replay.system import processes
from replay.system.files import StrPath

Command = Sequence[StrPath]


def checked(command: Command) -> Command:
    """The words of a command whose program exists."""
    try:
        words = shlex.split(command) if isinstance(command, str) else command
    except ValueError as error:
        raise ReplayError(f"the command cannot be split into words: {error}") from None
    if not words:
        raise ReplayError("the command is empty")
    if shutil.which(words[0]):
        return words
    if re.match(r"\w+=", os.fspath(words[0])):
        raise ReplayError(
            "the command starts by setting a variable, which only a shell can do; "
            "put `env` before it, or set the variable before `replay`"
        )
    raise ReplayError(f"cannot run {name(words)}: there is no such program")


def name(command: Command) -> str:
    return processes.program_name(command[0])


@contextlib.contextmanager
def running(command: Command, *, held: bool = False) -> Iterator[subprocess.Popen[bytes]]:
    """A command that is `held` starts once its stdin is closed."""
    with processes.child(
        processes.held(command) if held else command,
        stop=signal.SIGTERM,
        stdin=subprocess.PIPE if held else subprocess.DEVNULL,
        stdout=processes.STDERR,  # So that our stdout stays one document.
    ) as child:
        yield child


def finish(child: subprocess.Popen[bytes], command: Command, seconds: float | None) -> None:
    """Wait for the command's end, or for `seconds`."""
    with contextlib.suppress(subprocess.TimeoutExpired):
        if child.wait(seconds):
            raise ReplayError(f"{name(command)} {processes.describe_exit(child.returncode)}")
