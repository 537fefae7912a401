"""Saved results as a report to share."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from replay.errors import InputError, ReplayError
from replay.report import text, views
from replay.report.document import Document
from replay.report.views import profile as profile_view
from replay.results import untyped as results
from replay.results.untyped import Result
from replay.system.files import Json, StrPath, check_output, write_text

_TEXTS = {"md": text.markdown, "txt": text.mail, "csv": text.comma_separated}
FORMATS = ("html", *_TEXTS)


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


def _render(loaded: Sequence[Json], form: str) -> tuple[list[Document], str]:
    documents = list(map(_with_provenance, loaded))
    profiles = [result for result in loaded if result["result"] == "profile"]
    if len(profiles) == 2:
        graph = profile_view.difference(profiles[0], profiles[1])
        documents.append(Document("The first profile against the second", graph.subtitle, [graph]))
    if form != "html":
        return documents, "\n".join(map(_TEXTS[form], documents))
    from replay.report import html

    return documents, html.page(documents)


def write_report(
    sources: StrPath | Result | Sequence[StrPath | Result], output: StrPath, form: str | None = None
) -> Result:
    """`form` is html, md, txt or csv; by default, the suffix of `output`."""
    suffix = Path(output).suffix.lower().lstrip(".")
    form = form or {"htm": "html", "markdown": "md"}.get(suffix, suffix)
    if form not in FORMATS:
        raise ReplayError(f"{output}: end it in .{', .'.join(FORMATS)}, or give --format")
    sources = [sources] if isinstance(sources, str | os.PathLike | Result) else sources
    paths = [source for source in sources if not isinstance(source, Result)]
    check_output(output, paths)
    loaded = list(map(results.load, sources))
    try:
        documents, rendered = _render(loaded, form)
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
        if not paths:
            raise
        names = ", ".join(map(str, paths))
        raise InputError(f"{names}: a result is incomplete or was edited: {error!r}") from error
    write_text(output, rendered)
    rows = [{"title": document.title, "answer": document.answer} for document in documents]
    return Result("report", {"format_written": form, "sections": rows}, rows)
