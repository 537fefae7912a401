"""What a report was written with."""

from replay.results import words
from replay.results.document import Document
from replay.results.report import ReportResult


def document(report: ReportResult) -> Document:
    titles = words.listed([section.title for section in report.sections])
    return Document("A report", f"A report was written as {report.format_written}: {titles}.", [])
