"""Outputs that appear whole or not at all, and never replace a file that was read."""

import contextlib
import os
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import Self

from replay.errors import OutputError
from replay.system.files import StrPath, temporary_folder

_Identity = tuple[int, int]  # A file's device and inode, which no link or other name changes.

_open_guards: ContextVar[tuple["Guard", ...]] = ContextVar("open guards", default=())


def _identity(path: StrPath | int) -> _Identity | None:
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return status.st_dev, status.st_ino


def _replaces_an_input(output: StrPath) -> OutputError:
    return OutputError(f"{output}: the output would replace an input; choose another name")


class Guard:
    """Remembers the files that are read in its block, so that no output replaces one of them.

    Outputs that are known at the start are given here. Reading one of them then fails at once,
    and not after the long work. A guard can be entered again, to write what its block found.
    """

    def __init__(self, *planned: StrPath | None) -> None:
        self._inputs: set[_Identity] = set()
        self._planned = {
            identity: output for output in planned if output and (identity := _identity(output))
        }

    def __enter__(self) -> Self:
        _open_guards.set((*_open_guards.get(), self))
        return self

    def __exit__(self, *exception: object) -> None:
        _open_guards.set(_open_guards.get()[:-1])

    @classmethod
    def current(cls) -> "Guard":
        """The innermost open guard, or else one that has seen nothing."""
        guards = _open_guards.get()
        return guards[-1] if guards else cls()

    def note(self, identity: _Identity) -> None:
        if identity in self._planned:
            raise _replaces_an_input(self._planned[identity])
        self._inputs.add(identity)

    def has_read(self, identity: _Identity | None) -> bool:
        return identity in self._inputs


def note_input(path: StrPath | int) -> None:
    """Tell the guards that are open in this thread of a file, or a descriptor, that is read."""
    if (guards := _open_guards.get()) and (identity := _identity(path)):
        for guard in guards:
            guard.note(identity)


def _check_not_an_input(path: Path) -> None:
    identity = _identity(path)
    if any(guard.has_read(identity) for guard in _open_guards.get()):
        raise _replaces_an_input(path)


def _as_path(output: StrPath) -> Path:
    if not os.fspath(output):
        raise OutputError("the name of the output is empty")
    return Path(output)


def check_output(path: StrPath) -> None:
    """Refuse, before any long work, a file that cannot or must not be written."""
    path = _as_path(path)
    if os.path.exists(path) and not os.path.isfile(path):
        raise OutputError(f"{path}: is not a regular file, so it cannot be the output")
    _check_not_an_input(path)
    folder = os.path.dirname(os.path.realpath(path))
    if not os.path.isdir(folder) or not os.access(folder, os.W_OK):
        raise OutputError(f"{path}: its folder is missing or not writable")


def _nearest_existing(path: Path) -> Path:
    return next(folder for folder in (path, *path.parents) if os.path.lexists(folder))


def check_output_folder(path: StrPath) -> None:
    existing = _nearest_existing(_as_path(path))
    if not os.path.isdir(existing) or not os.access(existing, os.W_OK):
        raise OutputError(f"{existing}: is not a folder that can be written")


@contextlib.contextmanager
def _workplace(output: Path, parent: Path) -> Iterator[Path]:
    """A hidden folder on the output's file system, from which a rename finishes the output."""
    try:
        with temporary_folder(".replay-", parent) as folder:
            yield folder
    except OSError as error:
        raise OutputError(f"{output}: not written: {error.strerror or error}") from error


@contextlib.contextmanager
def atomic_output(path: StrPath, *, private: bool = False) -> Iterator[Path]:
    """Yield a path to write, which replaces `path` only if the block succeeds."""
    check_output(path)
    target = Path(os.path.realpath(path))
    with _workplace(Path(path), target.parent) as folder:
        draft = folder / "draft"  # A name of our own, so that no library picks a format by it.
        draft.touch(0o600 if private else 0o666)
        yield draft
        with draft.open("rb") as written:
            os.fsync(written.fileno())
        _check_not_an_input(Path(path))  # The block may have read it since the first check.
        draft.replace(target)


def write_text(path: StrPath, text: str) -> None:
    with atomic_output(path) as draft:
        draft.write_text(text, encoding="utf-8", errors="backslashreplace")


def _exchange(folder: Path, draft: Path, stale: Iterable[StrPath], attic: Path) -> None:
    """Move the new files into a folder that exists. If a step fails, all are undone."""
    new_names = [file.relative_to(draft) for file in draft.rglob("*") if file.is_file()]
    # The stale names may come from an earlier result, which must not point outside the folder.
    inside = [n for n in stale if (folder / n).parent.resolve().is_relative_to(folder.resolve())]
    old_names = {*new_names, *(Path(name) for name in inside if (folder / name).is_file())}
    old_files = [folder / name for name in old_names if os.path.lexists(folder / name)]
    for file in old_files:
        check_output(file)
    with contextlib.ExitStack() as undo:
        for number, file in enumerate(old_files):
            undo.callback(file.rename(attic / str(number)).rename, file)
        for name in new_names:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            undo.callback((draft / name).rename(folder / name).unlink)
        undo.pop_all()
    for emptied in sorted({file.parent for file in old_files} - {folder}, reverse=True):
        with contextlib.suppress(OSError):  # It is not empty.
            emptied.rmdir()


@contextlib.contextmanager
def output_folder(path: StrPath, stale: Iterable[StrPath] = ()) -> Iterator[Path]:
    """Yield a folder to fill, whose files appear in `path` only if the block succeeds.

    `stale` names, relative to `path`, the files that an earlier run may have written there. They
    go, even if this run writes none of that name. Any other file in the folder stays.
    """
    check_output_folder(path)
    folder = Path(path)
    with _workplace(folder, _nearest_existing(folder)) as workplace:
        draft = workplace / "draft"
        draft.mkdir()
        yield draft
        if folder.exists():
            _exchange(folder, draft, stale, attic=workplace)
        else:
            folder.parent.mkdir(parents=True, exist_ok=True)
            draft.rename(folder)
