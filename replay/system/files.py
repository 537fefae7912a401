"""Private scratch space under TMPDIR."""

import atexit
import contextlib
import errno
import functools
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from replay.errors import OutputError, ReplayError, UnavailableError
from replay.system import janitor

StrPath = str | os.PathLike[str]

_NEARLY_FULL_BYTES = 64 << 10
_OUT_OF_ROOM = (os.strerror(errno.ENOSPC), os.strerror(errno.EDQUOT))


def unfit_tmpdir(problem: str, wanted: str) -> UnavailableError:
    return UnavailableError(
        f"the temporary folder {tempfile.gettempdir()} {problem}; set TMPDIR to {wanted}"
    )


@contextlib.contextmanager
def temporary_folder(prefix: str, parent: Path | None = None) -> Iterator[Path]:
    """An owner-only folder that is gone after the block, even if this process is killed."""
    janitor.start()
    folder = tempfile.TemporaryDirectory(prefix=prefix, dir=parent)
    with janitor.removing_folder(folder.name), folder:
        yield Path(folder.name).absolute()


def _ran_out_of_room(error: Exception, folder: Path) -> bool:
    """Other programs write here too, and each has its own way to fail on a full disk."""
    if isinstance(error, OutputError) or "TMPDIR" in str(error):
        return False
    says_so = any(words in str(error) for words in _OUT_OF_ROOM)
    return says_so or shutil.disk_usage(folder).free < _NEARLY_FULL_BYTES


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    """An owner-only folder under TMPDIR. A failure for lack of room in it says so."""
    with contextlib.ExitStack() as cleanup:
        try:
            folder = cleanup.enter_context(temporary_folder("replay-"))
        except OSError as error:
            raise unfit_tmpdir(f"cannot be written ({error.strerror})", "another") from error
        try:
            yield folder
        except (OSError, ReplayError) as error:
            if _ran_out_of_room(error, folder):
                raise unfit_tmpdir("is full", "a folder with more room") from error
            raise


@functools.cache
def _process_scratch() -> Path:
    cleanup = contextlib.ExitStack()
    atexit.register(cleanup.close)
    return cleanup.enter_context(scratch_folder())


def check_scratch_runs_code() -> None:
    if os.statvfs(tempfile.gettempdir()).f_flag & os.ST_NOEXEC:
        raise unfit_tmpdir("is mounted noexec", "a folder from which libraries may be loaded")


def lasting_scratch_folder() -> Path:
    """An owner-only folder for libraries that we build. It is gone when this process ends."""
    check_scratch_runs_code()
    return Path(tempfile.mkdtemp(dir=_process_scratch()))
