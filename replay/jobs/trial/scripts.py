"""The user's scripts."""

import codecs
import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from replay.errors import InputError, ReplayError, check_choices
from replay.jobs.trial.engine.script import Script
from replay.results import words
from replay.system.files import StrPath
from replay.system.outputs import note_input

_LARGEST_SCRIPT = 16 << 20


def distinct(names: Iterable[str]) -> list[str]:
    """A name that comes again gets a number, as in lz4#2."""
    seen, numbered = Counter[str](), []
    for name in names:
        seen[name] += 1
        numbered.append(f"{name}#{seen[name]}" if seen[name] > 1 else name)
    return numbered


def _text(path: StrPath) -> bytes:
    if not os.fspath(path):
        raise InputError("the name of a script is empty")
    note_input(path)
    try:
        with open(path, "rb") as file:
            text = file.read(_LARGEST_SCRIPT + 1).removeprefix(codecs.BOM_UTF8)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    if len(text) > _LARGEST_SCRIPT:
        raise InputError(f"{path}: a script may have {_LARGEST_SCRIPT >> 20} MiB at most")
    if b"\0" in text:
        raise InputError(f"{path}: not a pgbench script or SQL, but binary or UTF-16")
    if not re.sub(rb"--.*|(?s:/\*.*?\*/)|;", b"", text).strip():
        raise InputError(f"{path}: the script holds no command")
    if re.search(rb"(?im)^\s*copy\b[^;]*\b(stdin|stdout)\b", text):
        raise InputError(f"{path}: pgbench cannot run COPY from or to the client")
    return text


def encoding_of(script: Script, database_encoding: str) -> str | None:
    """Text that is not UTF-8 is taken to be in the database's encoding. SQL_ASCII converts none."""
    try:
        script.text.decode()
    except UnicodeDecodeError:
        return None
    return None if database_encoding == "SQL_ASCII" else "UTF8"


def read(
    paths: Sequence[StrPath], variables: Mapping[str, object], protocol: str, turn_seconds: float
) -> list[Script]:
    if not paths:
        raise ReplayError("a trial needs at least one script")
    check_choices([protocol], ("simple", "extended", "prepared"))
    options = [
        f"--protocol={protocol}",
        *(f"--define={n}={value}" for n, value in variables.items()),
    ]
    names = distinct(
        words.printable(Path(path).name).replace("\n", " ").strip() or "script" for path in paths
    )
    return [
        Script(name, _text(path), turn_seconds, options)
        for name, path in zip(names, paths, strict=True)
    ]
