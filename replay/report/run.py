"""Saved results as a report to share."""

import importlib.util
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from replay.errors import InputError, ReplayError
from replay.report import markdown, spreadsheet, text, views
from replay.report.document import Document
from replay.report.views import profile as profile_view
from replay.results import saved
from replay.results import untyped as results
from replay.results.base import Result as TypedResult
from replay.results.report import ReportResult, ReportSection
from replay.results.untyped import Result
from replay.system.files import Json, StrPath
from replay.system.outputs import Guard, check_output, write_text

_TEXTS = {"md": markdown.markdown, "txt": text.mail, "csv": spreadsheet.comma_separated}
FORMATS = ("html", *_TEXTS)


def _load(source: Any) -> Any:
    if isinstance(source, TypedResult):
        return source
    document = results.load(source)
    if importlib.util.find_spec(f"replay.results.{document['result']}"):
        return saved.load_any(source)
    return document


def _with_provenance(result: Json) -> Document:
    document, machine = views.document_of(result), result["machine"]
    libraries = "".join(f", lib{name} {version}" for name, version in machine["libraries"].items())
    notes = [
        f"Machine: {machine['cpu']}, {machine['cores']} cores, code path {machine['cpu_path']}; "
        f"replay {machine['replay']} built by {machine['compiler']}{libraries}.",
        *([f"Input digest: {result['digest']}."] if "digest" in result else []),
        *([f"Command: {result['command']}"] if "command" in result else []),
    ]
    return replace(document, notes=[*document.notes, *notes])


def _render(loaded: Sequence[Any], form: str) -> tuple[list[Document], str]:
    documents = list(map(_with_provenance, loaded))
    profiles = [result for result in loaded if result["result"] == "profile"]
    if len(profiles) == 2:
        graph = profile_view.difference(profiles[0], profiles[1])
        documents.append(Document("The first profile against the second", graph.subtitle, [graph]))
    if form != "html":
        return documents, "\n".join(map(_TEXTS[form], documents))
    from replay.report import html

    return documents, html.page(documents)


def write_report(sources: Any, output: StrPath, form: str | None = None) -> ReportResult:
    """`form` is html, md, txt or csv; by default, the suffix of `output`."""
    suffix = Path(output).suffix.lower().lstrip(".")
    form = form or {"htm": "html", "markdown": "md"}.get(suffix, suffix)
    if form not in FORMATS:
        raise ReplayError(f"{output}: end it in .{', .'.join(FORMATS)}, or give --format")
    sources = (
        [sources] if isinstance(sources, str | os.PathLike | Result | TypedResult) else sources
    )
    paths = [source for source in sources if not isinstance(source, Result | TypedResult)]
    with Guard(output):
        check_output(output)
        loaded = list(map(_load, sources))
    try:
        documents, rendered = _render(loaded, form)
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
        if not paths:
            raise
        names = ", ".join(map(str, paths))
        raise InputError(f"{names}: a result is incomplete or was edited: {error!r}") from error
    write_text(output, rendered)
    rows = [ReportSection(document.title, document.answer) for document in documents]
    return ReportResult(format_written=form, sections=rows)
