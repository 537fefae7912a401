"""Run a study, and save what it found."""

import importlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from replay.api.profile import write_files
from replay.errors import ReplayError
from replay.jobs.bench.suite import Benchmark
from replay.jobs.cases.study import Size, Study
from replay.postgres import installation
from replay.report.run import FORMATS, write_report
from replay.results import untyped as results
from replay.results.profile import ProfileResult
from replay.results.untyped import Result
from replay.system.files import StrPath
from replay.system.progress import Progress, silent

NAMES = ("decoders", "toast-load", "histogram", "full-page-writes")
_SHOWN_OF_A_PROFILE = (
    "denominator",
    "samples",
    "decompression",
    "compression",
    "stacks",
    "codec_frames",
    "unseen_share",
)


@dataclass(frozen=True)
class CaseResult(Result):
    study: Study = field(repr=False)

    def save(self, folder: StrPath, **extra: object) -> None:
        """The result, its report in each format, and every profile and benchmark behind it."""
        folder, parts = Path(folder), self.study.parts
        folder.mkdir(parents=True, exist_ok=True)
        results.save(self.to_json() | extra, folder / results.FILE_NAME, compact=True)
        for name, part in parts.items():
            if isinstance(part, ProfileResult):
                before = self.study.differences.get(name)
                write_files(part, folder / name, parts[before] if before else None)
            elif isinstance(part, Benchmark):
                part.save(folder / f"{name}.json")
            else:
                results.save(part.to_json(), folder / f"{name}.json")
        for form in FORMATS:
            write_report([folder], folder / f"report.{form}")


def run_case(
    name: str, *, size: Size = "default", pg: Sequence[StrPath] = (), progress: Progress = silent
) -> CaseResult:
    """Only toast-load takes two installations in `pg`, and then compares them."""
    if name not in NAMES:
        raise ReplayError(f"no case {name}; there are {', '.join(NAMES)}")
    if len(pg) > 1 + (name == "toast-load"):
        raise ReplayError("only toast-load takes --pg twice, and none takes it more often")
    installations = [installation.find(bindir) for bindir in pg] or [installation.find()]
    module = importlib.import_module(f"replay.jobs.cases.{name.replace('-', '_')}")
    study = Study(installations, size, progress)
    module.run(study)
    shown = {
        block[key] for block in study.blocks if "flame" in block for key in ("profile", "before")
    }
    fields = {
        "case": name,
        "title": module.TITLE,
        "size": size,
        "postgres": [each.version for each in installations],
        "answer": study.answer,
        "results": study.rows,
        "blocks": study.blocks,
        "profiles": {
            part: {key: result[key] for key in _SHOWN_OF_A_PROFILE}
            for part, result in study.parts.items()
            if part in shown
        },
        "notes": study.notes
        + ["This is the tiny size, which only shows that the study runs."] * (size == "tiny"),
    }
    return CaseResult("case", fields, study.rows, study)
