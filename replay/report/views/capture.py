"""What went into a trace."""

from replay.report.views import scan
from replay.results import words
from replay.results.capture import CaptureResult
from replay.results.document import Document


def document(capture: CaptureResult) -> Document:
    scanned = scan.document(capture)
    scanned.answer += f" The trace has {words.counted(capture.units, 'unit')}."
    return scanned
