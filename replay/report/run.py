"""Saved results as a report to share."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from replay.errors import ReplayError
from replay.report import markdown, spreadsheet, text, views
from replay.report.views import profile as profile_view
from replay.results import saved
from replay.results.base import Result
from replay.results.document import Document, Section
from replay.results.profile import ProfileResult
from replay.results.report import ReportResult, ReportSection
from replay.system.files import StrPath
from replay.system.outputs import Guard, check_output, write_text

_TEXTS = {"md": markdown.markdown, "txt": text.mail, "csv": spreadsheet.comma_separated}
FORMATS = ("html", *_TEXTS)


def _provenance(result: Result) -> Section:
    machine = result.header.machine
    libraries = "".join(f", lib{name} {version}" for name, version in machine.libraries.items())
    section = Section("How this was made", [])
    if result.header.command:
        section.blocks.append(f"Command: {result.header.command}")
    if digest := result.get("digest"):
        section.blocks.append(f"Input digest: {digest}.")
    section.blocks.append(
        f"Machine: {machine.cpu}, {machine.cores} cores, code path {machine.cpu_path}; "
        f"replay {machine.replay} built by {machine.compiler}{libraries}."
    )
    return section


def _documents(results: Sequence[Result]) -> list[Document]:
    documents, titles = [], Counter[str]()
    for result in results:
        document = views.document_of(result)
        document.blocks.append(_provenance(result))
        titles[document.title] += 1
        if titles[document.title] > 1:
            document.title += f" ({titles[document.title]})"
        documents.append(document)
    profiles = [result for result in results if isinstance(result, ProfileResult)]
    if len(profiles) == 2:
        graph = profile_view.difference(profiles[0], profiles[1])
        documents.append(Document("The first profile against the second", graph.subtitle, [graph]))
    return documents


def _rendered(documents: Sequence[Document], form: str) -> str:
    if form != "html":
        return "\n".join(map(_TEXTS[form], documents))
    from replay.report import html

    return html.page(documents)


def write_report(
    sources: StrPath | Result | Sequence[StrPath | Result], output: StrPath, form: str | None = None
) -> ReportResult:
    """`form` is html, md, txt or csv; by default, the suffix of `output`."""
    suffix = Path(output).suffix.lower().lstrip(".")
    form = form or {"htm": "html", "markdown": "md"}.get(suffix, suffix)
    if form not in FORMATS:
        raise ReplayError(f"{output}: end it in .{', .'.join(FORMATS)}, or give --format")
    sources = [sources] if isinstance(sources, str | os.PathLike | Result) else sources
    if not sources:
        raise ReplayError("no result was given to report on")
    with Guard(output):
        check_output(output)
        documents = _documents([saved.load_any(source) for source in sources])
    write_text(output, _rendered(documents, form))
    sections = [ReportSection(document.title, document.answer) for document in documents]
    return ReportResult(format_written=form, sections=sections)
