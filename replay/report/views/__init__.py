"""One view for each command. A view reads only the result, so a saved one looks like a new one."""

import importlib
from typing import Any

from replay.results.base import Result
from replay.results.document import Document


def document_of(result: Result | Any) -> Document:
    kind = result["result"] if isinstance(result, dict) else result.kind
    document: Document = importlib.import_module(f"{__name__}.{kind}").document(result)
    return document
