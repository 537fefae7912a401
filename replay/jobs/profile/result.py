"""The result of a profile, and its files."""

import json
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from replay.errors import InputError
from replay.jobs.profile.share import Analysis
from replay.jobs.profile.stacks import Recording
from replay.jobs.profile.symbols import Codec, is_idle
from replay.report import flame
from replay.report.document import printable
from replay.report.views import profile as view
from replay.results import untyped as results
from replay.system.files import Json, StrPath
from replay.system.outputs import write_text


def _speedscope(stacks: Mapping[str, int], name: str) -> Json:
    frames: dict[str, int] = {}
    samples = [[frames.setdefault(f, len(frames)) for f in stack.split(";")] for stack in stacks]
    profile = {"type": "sampled", "name": name, "unit": "none", "startValue": 0}
    profile |= {"endValue": sum(stacks.values()), "samples": samples, "weights": [*stacks.values()]}
    return {
        "$schema": "https://www.speedscope.app/file-format-schema.json",
        "shared": {"frames": [{"name": frame} for frame in frames]},
        "profiles": [profile],
    }


def _whole_numbers(stacks: Mapping[str, float]) -> dict[str, int]:
    """Rounded so that the errors do not add up."""
    rounded, running = Counter[str](), 0.0
    for stack, samples in sorted(stacks.items()):
        rounded[stack] = round(running + samples) - round(running)
        running += samples
    return dict(+rounded)


@dataclass(frozen=True)
class ProfileResult(results.Result):
    folded: dict[str, int] = field(repr=False)  # Every stack; the document has only the visible.

    def save(self, folder: StrPath, *, against: Json | None = None, **extra: object) -> None:
        """Write the flame graph, the stacks and the result. `against` adds a differential graph."""
        folder = Path(folder)
        folder.mkdir(parents=True, exist_ok=True)
        document = self.to_json() | extra
        write_text(folder / "flamegraph.svg", flame.svg(view.flame(document)))
        if against:
            write_text(folder / "difference.svg", flame.svg(view.difference(against, document)))
        lines = (f"{stack} {samples}\n" for stack, samples in self.folded.items())
        write_text(folder / "stacks.folded", printable("".join(lines)))
        write_text(
            folder / "speedscope.json", json.dumps(_speedscope(self.folded, self["denominator"]))
        )
        results.save(document, folder / results.FILE_NAME)


def profile_result(
    recording: Recording, subject: str, known: Mapping[str, Codec] = {}, **extra: object
) -> ProfileResult:
    recording.weights = +recording.weights
    if (busy := recording.keep(lambda stack: not is_idle(stack))) < 1:
        recording.notes.append(f"Idle cores are left out; they had {1 - busy:.0%} of the samples.")
    if not recording.samples or not recording.weights:
        raise InputError(
            "the recording has no samples, so no share can be given; was anything running?"
        )
    analysis = Analysis(recording, known)
    stacks, marks = analysis.folded()
    folded = _whole_numbers(stacks)
    fields: Json = {"subject": subject} | analysis.summary() | extra
    fields |= {"stacks": flame.visible(folded), "codec_frames": marks}
    return ProfileResult("profile", fields, fields["top_symbols"], folded)
