"""Results as JSON files: save one, and load and validate one."""

import importlib
import json
import os
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from replay.errors import InputError
from replay.results.base import FORMAT, Header, Result
from replay.results.kinds import COMMANDS
from replay.system import outputs
from replay.system.files import StrPath

FILE_NAME = "result.json"  # In the folder of a profile, a trial or a case.
PYPERF_KEY = "replay"  # A bench result rides in its pyperf suite under this key.
_LARGEST_FILE = 256 << 20

Model = TypeVar("Model", bound=Result)


def dumps(document: object, *, compact: bool = False) -> str:
    # Not msgspec's encoder: it refuses a name that is not UTF-8, and writes NaN as null.
    return json.dumps(document, indent=None if compact else 1, allow_nan=False) + "\n"


def save(result: Result, path: StrPath, *, compact: bool = False) -> None:
    with result.guard:
        outputs.write_text(path, dumps(result.to_json(), compact=compact))


def _finite(text: str) -> float:
    number = float(text)
    if not abs(number) < 1e300:
        raise ValueError(f"{text[:40]} is no number that a result holds")
    return number


def read_json(path: StrPath) -> dict[str, Any]:
    """A JSON file, or the result.json of a folder."""
    if not os.fspath(path):
        raise InputError("the name of a saved result is empty")
    path = Path(path, FILE_NAME) if os.path.isdir(path) else Path(path)
    outputs.note_input(path)
    try:
        with path.open("rb") as file:
            content = file.read(_LARGEST_FILE + 1)
        if len(content) > _LARGEST_FILE:
            raise InputError(f"{path}: larger than any saved result")
        document = json.loads(content, parse_float=_finite, parse_constant=_finite)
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


def _model_of(kind: str) -> type[Result]:
    module = importlib.import_module(f"replay.results.{kind}")
    model: type[Result] = getattr(module, f"{kind.capitalize()}Result")
    return model


def load_any(source: StrPath | Result) -> Result:
    """A result, the saved output of `--json` or `-o`, or a folder that holds a result.json."""
    if isinstance(source, Result):
        return source
    outer = read_json(source)
    if "benchmarks" in outer and PYPERF_KEY not in outer:
        raise InputError(f"{source}: a plain pyperf file, as from --split; give one of `bench -o`")
    document = outer.get(PYPERF_KEY, outer)
    if not isinstance(document, dict) or "result" not in document:
        raise InputError(f"{source}: not a result that replay saved")
    if document.get("format") != FORMAT:
        raise InputError(
            f"{source}: a result of format {document.get('format')}; this release reads {FORMAT}"
        )
    if document["result"] not in COMMANDS:
        raise InputError(f"{source}: a result of {document['result']}, which this release lacks")
    try:
        header = msgspec.convert(document, Header)
        result = msgspec.convert(document, _model_of(header.result))
    except msgspec.ValidationError as error:
        raise InputError(f"{source}: a result is incomplete or was edited: {error}") from error
    result.header = header
    return result


def load(source: StrPath | Result, model: type[Model]) -> Model:
    """Like `load_any`, for a result that must be of one command."""
    result = load_any(source)
    if not isinstance(result, model):
        where = "" if isinstance(source, Result) else f"{source}: "
        raise InputError(f"{where}a result of {result.kind}, not of {model.kind}")
    return result
