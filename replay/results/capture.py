"""What a capture read, and how much of it went into the trace."""

from typing import ClassVar

from replay.results.base import Count
from replay.results.scan import ScanResult


class CaptureResult(ScanResult, kw_only=True):
    kind: ClassVar[str] = "capture"

    units: Count
