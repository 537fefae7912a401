"""Outputs that appear whole or not at all, and private scratch space."""

import contextlib
import functools
import os
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from replay.errors import ReplayError

StrPath = str | os.PathLike[str]
Json = dict[str, Any]

_NEVER_READ = (".json", ".html", ".md", ".txt", ".csv")  # Passed over in a folder of inputs.


def check_output(path: StrPath, inputs: Iterable[StrPath] = ()) -> None:
    """Refuse, before any long work, an output that cannot or must not be written."""
    path = Path(path)
    if path.exists():
        if not path.is_file():
            raise ReplayError(f"{path}: is not a regular file, so it cannot be the output")
        for given in map(Path, inputs):
            inside = given.is_dir() and path.resolve().is_relative_to(given.resolve())
            inside = inside and path.suffix not in _NEVER_READ
            if inside or (given.exists() and path.samefile(given)):
                raise ReplayError(f"{path}: the output would replace an input")
    if not os.access(path.parent, os.W_OK) or not path.parent.is_dir():
        raise ReplayError(f"{path}: its folder is missing or not writable")


def check_output_folder(path: StrPath) -> None:
    existing = next(folder for folder in (Path(path), *Path(path).parents) if folder.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise ReplayError(f"{existing}: is not a folder that can be written")


@contextlib.contextmanager
def atomic_output(path: StrPath, *, private: bool = False) -> Iterator[Path]:
    """Yield a path to write, which replaces `path` only if the block succeeds."""
    check_output(path)
    path = Path(path).resolve()
    try:
        with tempfile.TemporaryDirectory(prefix=".replay-", dir=path.parent) as folder:
            # A name of our own, so that no library picks a format by the suffix.
            draft = Path(folder, "draft")
            draft.touch(0o600 if private else 0o666)
            yield draft
            with draft.open("rb") as written:
                os.fsync(written.fileno())
            draft.replace(path)
    except OSError as error:
        raise ReplayError(f"{path}: not written: {error.strerror or error}") from error


def write_text(path: StrPath, text: str) -> None:
    with atomic_output(path) as draft:
        draft.write_text(text, encoding="utf-8", errors="backslashreplace")


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    """An owner-only folder that is gone after the block."""
    with tempfile.TemporaryDirectory(prefix="replay-") as folder:
        yield Path(folder)


@functools.cache
def _process_scratch() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="replay-")


def lasting_scratch_folder() -> Path:
    """An owner-only folder that is gone when this process ends."""
    return Path(tempfile.mkdtemp(dir=_process_scratch().name))
