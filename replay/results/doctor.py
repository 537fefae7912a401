"""What works on this machine."""

from typing import ClassVar

from msgspec import Struct

from replay.results.base import Result


class Check(Struct):
    check: str
    ok: bool
    detail: str  # What was found, or else the remedy.


class DoctorResult(Result, kw_only=True):
    kind: ClassVar[str] = "doctor"

    checks: list[Check]

    def main_table(self) -> list[Check]:
        return self.checks
