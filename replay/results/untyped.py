"""What all results share: a versioned JSON document, and a table for pandas."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from replay.errors import InputError
from replay.results.base import plain
from replay.results.machine import this_machine
from replay.system import outputs
from replay.system.files import Json, StrPath
from replay.system.outputs import write_text

if TYPE_CHECKING:
    import pandas as pd

VERSION = 1
FILE_NAME = "result.json"  # In the folder of a profile or a case.
PYPERF_KEY = "replay"  # A bench result rides in its pyperf suite under this key.
_LARGEST_FILE = 256 << 20


@dataclass(frozen=True)
class Result:
    """`result["key"]` reads the document that `--json` prints."""

    name: str
    fields: Json = field(repr=False)
    table: list[Json] = field(repr=False)

    def __getitem__(self, key: str) -> Any:
        return plain(self.fields[key])

    def to_json(self) -> Json:
        return dict(
            plain({"result": self.name, "format": VERSION, "machine": this_machine()} | self.fields)
        )

    def to_pandas(self) -> "pd.DataFrame":
        """The main table."""
        import pandas as pd

        return pd.DataFrame(self.table)


def dumps(document: Json, *, compact: bool = False) -> str:
    return json.dumps(document, indent=None if compact else 1, allow_nan=False) + "\n"


def save(document: Json, path: StrPath, *, compact: bool = False) -> None:
    write_text(path, dumps(document, compact=compact))


def _file_of(path: StrPath) -> Path:
    return Path(path, FILE_NAME) if Path(path).is_dir() else Path(path)


def read_json(path: StrPath) -> Json:
    path = _file_of(path)
    outputs.note_input(path)
    try:
        if path.stat().st_size > _LARGEST_FILE:
            raise InputError(f"{path}: larger than any saved result")
        document = json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InputError(
            f"{path}: not a saved result, but binary; WAL and traces go to bench, scan or advise"
        ) from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not a saved result: {error}") from error
    if not isinstance(document, dict):
        raise InputError(f"{path}: not a saved result")
    return document


def load(path: StrPath | Result, name: str | None = None) -> Json:
    """A result, the saved output of `--json` or `-o`, or the folder of a profile or a case."""
    outer = path.to_json() if isinstance(path, Result) else read_json(path)
    document = outer.get(PYPERF_KEY, outer)
    if "benchmarks" in outer and PYPERF_KEY not in outer:
        raise InputError(f"{path}: a plain pyperf file, as from --split; give one of `bench -o`")
    if not isinstance(document, dict) or "result" not in document:
        raise InputError(f"{path}: not a result that replay saved")
    if document.get("format") != VERSION:
        raise InputError(
            f"{path}: a result of format {document.get('format')}; this release reads {VERSION}"
        )
    if name not in (None, document["result"]):
        raise InputError(f"{path}: a result of {document['result']}, not of {name}")
    return document
