"""Standard streams that may be closed, without that changing what a command does or returns."""

import io
import os
import sys
from typing import Any, TextIO


class _Unattended(io.FileIO):
    """Drops what is written once its reader has gone, as after `| head`."""

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError as error:
            os.dup2(os.open(os.devnull, os.O_WRONLY), self.fileno())
            # A result that a full disk cut short is a failure. A lost message cannot be reported.
            if self.fileno() == 1 and not isinstance(error, BrokenPipeError):
                raise OSError(error.errno, error.strerror, "standard output") from error
            return len(data)


def _reopened(descriptor: int, original: TextIO | None) -> TextIO:
    return io.TextIOWrapper(
        io.BufferedWriter(_Unattended(descriptor, "w", closefd=False)),
        encoding=original.encoding if original else "utf-8",
        errors="backslashreplace",
        line_buffering=True,
    )


def make_safe() -> None:
    # The next file that is opened would take the number of a closed stream, and get its text.
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)
    if sys.stdout is sys.__stdout__:
        sys.stdout = _reopened(1, sys.stdout)
    if sys.stderr is sys.__stderr__:
        sys.stderr = _reopened(2, sys.stderr)
