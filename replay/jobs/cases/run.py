"""Run a study, and gather what it found."""

import os
from collections.abc import Sequence
from typing import get_args

from replay.errors import ReplayError, check_choices
from replay.jobs.cases import decoders, full_page_writes, histogram, toast_load
from replay.jobs.cases.study import Size, Study
from replay.postgres import installation
from replay.results.case import CaseResult, Graph
from replay.system.files import StrPath
from replay.system.progress import Progress
from replay.trace.reading import as_list

_STUDIES = {
    "decoders": decoders,
    "toast-load": toast_load,
    "histogram": histogram,
    "full-page-writes": full_page_writes,
}


def run_study(
    name: str,
    size: Size,
    pg: StrPath | Sequence[StrPath] | None,
    kernels: StrPath | Sequence[StrPath],
    progress: Progress,
) -> tuple[CaseResult, Study]:
    """The result, and the study with the profiles and benchmarks behind it."""
    check_choices([name], _STUDIES)
    check_choices([size], get_args(Size))
    bindirs = as_list(pg) if pg else []
    if len(bindirs) > (2 if name == "toast-load" else 1):
        raise ReplayError("only toast-load takes --pg twice, and no study takes it more often")
    installations = [installation.find(bindir) for bindir in bindirs] or [installation.find()]
    specs = list(dict.fromkeys(os.fspath(each) for each in as_list(kernels))) if kernels else []
    study = Study(installations, size, specs, progress)
    _STUDIES[name].run(study)
    if size == "tiny":
        study.notes.append("This is the tiny size, which only shows that the study runs.")
    graphs = [block for block in study.blocks if isinstance(block, Graph)]
    drawn = [each for graph in graphs for each in (graph.profile, graph.before) if each]
    result = CaseResult(
        case=name,
        title=_STUDIES[name].TITLE,
        size=size,
        postgres=[each.version for each in installations],
        answer=study.answer,
        results=study.rows,
        blocks=study.blocks,
        profiles={each: study.profiles[each].overview() for each in drawn},
        notes=study.notes,
        attributed=study.attributed,
    )
    return result, study
