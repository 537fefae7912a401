"""What a report was written with."""

from typing import ClassVar

from msgspec import Struct

from replay.results.base import Result


class ReportSection(Struct):
    title: str
    answer: str


class ReportResult(Result, kw_only=True):
    kind: ClassVar[str] = "report"

    format_written: str
    sections: list[ReportSection]

    def main_table(self) -> list[ReportSection]:
        return self.sections
