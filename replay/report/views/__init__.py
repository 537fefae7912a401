"""One view for each kind of result. Views read only JSON, so saved results look like new ones."""

import importlib

from replay.report.document import Document
from replay.system.files import Json

_VIEWS = {"capture": "scan"} | {
    name: name for name in ("scan", "bench", "kernels", "doctor", "profile", "advise", "case")
}


def document_of(result: Json) -> Document:
    view = importlib.import_module(f"{__name__}.{_VIEWS[result['result']]}")
    document: Document = view.document(result)
    return document
