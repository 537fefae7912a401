"""One view for each command. A view reads only the result, so a saved one looks like a new one."""

import importlib

from replay.results.base import Result
from replay.results.document import Document


def document_of(result: Result) -> Document:
    document: Document = importlib.import_module(f"{__name__}.{result.kind}").document(result)
    return document
