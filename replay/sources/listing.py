"""List the files under the paths that a user gives, and tell from a name what a file must hold."""

import os
import re
import stat
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from replay.errors import InputError
from replay.model.text import some_of, valid_text
from replay.sources.packing.codecs import PLAIN, SUFFIXES
from replay.sources.packing.source import Source
from replay.system.files import StrPath

_ENCRYPTED_SUFFIXES = ["gpg", "pgp", "age", "enc", "aes", "lzo"]
_SUFFIXES = rf"(\.({'|'.join([*SUFFIXES, *_ENCRYPTED_SUFFIXES, 'partial'])}))*"
_SEGMENT = re.compile(r"[0-9a-f]{24}(\.partial)?(-[0-9a-f]{40})?" + _SUFFIXES, re.IGNORECASE)
_HISTORY = re.compile(r"([0-9a-f]{8})\.history" + _SUFFIXES, re.IGNORECASE)
_RELATION = re.compile(r"[1-9]\d{0,9}(\.\d{1,5})?" + _SUFFIXES, re.IGNORECASE)
_COMPANION = re.compile(
    r"[0-9a-f]{8,24}\..*(backup|done|ready|summary|error|ok)(\.\w+)?"
    r"|\d+_(fsm|vm|init)(\.\w+)*|archive\.info(\.copy)?|xlog\.db|xlogtemp\.\d+|\._.*",
    re.IGNORECASE,
)
_WAL_FOLDER = re.compile(r"pg_wal|pg_xlog|wals|wal_005|[0-9a-f]{16}", re.IGNORECASE)
# Files in these have numbers for names too: PostgreSQL's own logs, and pgBackRest's bundles.
_NOT_OF_RELATIONS = re.compile(r"pg_.*|members|offsets|bundle")


@dataclass(frozen=True)
class File:
    source: Source
    folder: str
    name: str
    named_by_user: bool = False
    inode: int | None = None
    outer_packing: str = PLAIN  # Of the file from which this one was unpacked.

    @property
    def packing(self) -> str:
        """How its content is kept, be it in a packed tar file."""
        return self.source.packing if self.source.packed else self.outer_packing

    @property
    def is_named_as_segment(self) -> bool:
        return _SEGMENT.fullmatch(self.name) is not None

    @property
    def is_named_as_relation(self) -> bool:
        return bool(_RELATION.fullmatch(self.name) and not _NOT_OF_RELATIONS.fullmatch(self.folder))

    @property
    def is_bundle(self) -> bool:
        """pgBackRest joins small files of any kind into one, which may start with a heap page."""
        return self.folder == "bundle" and self.name.isdigit() and not self.named_by_user

    @property
    def is_named_as_companion(self) -> bool:
        """A file that belongs beside WAL or relations, and is of no interest."""
        return _COMPANION.fullmatch(self.name) is not None

    @property
    def history_of_timeline(self) -> int | None:
        found = _HISTORY.fullmatch(self.name)
        return int(found[1], 16) if found else None


def _file(path: Path, named_by_user: bool, inode: int | None = None) -> File:
    full = path.absolute()
    label, folder, name = map(valid_text, (str(path), full.parent.name, full.name))
    return File(Source(full, label), folder, name, named_by_user, inode)


def note_on(passed_over: list[str]) -> list[str]:
    return [f"Passed over {some_of(sorted(passed_over))}."] if passed_over else []


def list_files(paths: Sequence[StrPath], passed_over: list[str]) -> Iterator[File]:
    """Each file once, however many paths lead to it.

    A stranger in a folder that cannot be opened is no error, and is added to `passed_over`.
    """
    if not all(map(os.fspath, paths)):
        raise InputError("an input's path is empty; write . for the current folder")
    seen = set()
    stack = [(Path(os.fsdecode(path)), True) for path in reversed(paths)]
    while stack:
        path, named_by_user = stack.pop()
        try:
            status = path.stat()
            if (status.st_dev, status.st_ino) in seen:
                continue
            seen.add((status.st_dev, status.st_ino))
            if stat.S_ISDIR(status.st_mode):
                # Only root may read lost+found, which a pg_wal on its own volume has.
                inside = (inner for inner in path.iterdir() if inner.name != "lost+found")
                stack += [(inner, False) for inner in sorted(inside, reverse=True)]
            elif stat.S_ISREG(status.st_mode):
                yield _file(path, named_by_user, status.st_ino)
            elif named_by_user:
                label = valid_text(str(path))
                raise InputError(f"{label}: not a file or a folder; save a pipe to a file first")
        except ValueError as error:
            raise InputError(f"{str(path)!r} cannot be the name of a file") from error
        except OSError as error:
            file, is_link = _file(path, named_by_user), os.path.islink(path)
            missing = isinstance(error, FileNotFoundError)
            if missing and not is_link and not named_by_user:
                continue  # A running server has just removed or renamed it.
            reason = "a link that leads nowhere" if missing and is_link else error.strerror
            needed = named_by_user or file.is_named_as_segment or _WAL_FOLDER.fullmatch(file.name)
            if needed:
                raise InputError(f"{file.source.label}: {reason}") from error
            passed_over.append(f"{file.source.label} ({reason})")
