"""What all results share: a versioned JSON document, and a table for pandas."""

import abc
import json
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from replay import machine
from replay.errors import InputError
from replay.files import StrPath, write_text
from replay.summary import Json

if TYPE_CHECKING:
    import pandas as pd

VERSION = 1
FILE_NAME = "result.json"  # In the folder of a profile or a case.
PYPERF_KEY = "replay"  # A bench result rides in its pyperf suite under this key.
_LARGEST_FILE = 256 << 20


class Result(abc.ABC):
    command: ClassVar[str]

    @abc.abstractmethod
    def fields(self) -> Json: ...

    @abc.abstractmethod
    def rows(self) -> list[Json]:
        """The main table."""

    def to_json(self) -> Json:
        """The document that `--json` prints."""
        head = {"result": self.command, "format": VERSION}
        return head | {"machine": machine.describe()} | self.fields()

    def to_pandas(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(self.rows())


def dumps(document: Json) -> str:
    return json.dumps(document, indent=1, allow_nan=False) + "\n"


def save(document: Json, path: StrPath) -> None:
    write_text(path, dumps(document))


def read_json(path: StrPath) -> Json:
    path = Path(path)
    path = path / FILE_NAME if path.is_dir() else path
    try:
        if path.stat().st_size > _LARGEST_FILE:
            raise InputError(f"{path}: larger than any saved result")
        document = json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not a saved result: {error}") from error
    if not isinstance(document, dict):
        raise InputError(f"{path}: not a saved result")
    return document


def load(path: StrPath, command: str | None = None) -> Json:
    """A saved result: the output of `--json` or `-o`, or the folder of a profile or a case."""
    outer = read_json(path)
    document = outer.get(PYPERF_KEY, outer)
    if not isinstance(document, dict) or "result" not in document:
        raise InputError(f"{path}: not a result that replay saved")
    if document.get("format") != VERSION:
        raise InputError(
            f"{path}: a result of format {document.get('format')}; this release reads {VERSION}"
        )
    if command not in (None, document["result"]):
        raise InputError(f"{path}: a result of {document['result']}, not of {command}")
    return document
