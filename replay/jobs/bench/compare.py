"""From times to speed-ups. The sample is the worker process; within one, turns are paired."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from replay.errors import InputError
from replay.model.blobs import Array
from replay.model.intervals import MARGIN, Estimate
from replay.system.files import Json

# Seconds for a raw byte, by process and value. Values at one index were taken in one round.
Times = Mapping[str, Array]


def speedup(reference: Array, other: Array) -> Estimate:
    """Of the logarithm. The median of a process shrugs off the turns that were interrupted."""
    return Estimate.of(np.median(np.log(reference / other), axis=1))


def rows(times: Times, reference: str) -> dict[str, Json]:
    level = float(np.exp(np.median(np.log(times[reference]), axis=1).mean()))
    compared = {}
    for name, own in times.items():
        estimate = speedup(times[reference], own)
        nanoseconds = level / estimate.ratio() * 1e9
        levels = np.median(np.log(own), axis=1)
        spread = Estimate.of(levels - levels.mean()).ratio_interval()
        compared[name] = {
            "ns_per_byte": nanoseconds,
            "ns_per_byte_interval": spread and [nanoseconds * end for end in spread],
            "gb_per_second": 1 / nanoseconds,
            "speedup": estimate.ratio(),
            "speedup_interval": estimate.ratio_interval(),
            "verdict": "reference" if name == reference else estimate.verdict(len(times) - 1),
        }
    return compared


@dataclass(frozen=True)
class Baseline:
    label: str
    result: Json
    times: Times

    def check_input(self, digest: str, op: str) -> None:
        if self.result["op"] != op:
            raise InputError(f"{self.label}: a baseline for --op {self.result['op']}, not {op}")
        if self.result["digest"] != digest:
            raise InputError(
                f"{self.label}: a baseline of other input (digest {self.result['digest']}, now "
                f"{digest}); use the same files, filters, --slice and --seed"
            )

    def control(self, descriptions: Mapping[str, str], candidates: Sequence[str]) -> str:
        """The first of `candidates` that is the same code in both runs."""
        before = {row["kernel"]: row["description"] for row in self.result["results"]}
        for name in candidates:
            if (
                name in self.times
                and name in descriptions
                and before.get(name) == descriptions[name]
            ):
                return name
        raise InputError(
            f"{self.label}: made with another PostgreSQL build or none, so the two runs share no "
            f"control; run both with -k {candidates[-1]}"
        )

    def check_kernels(self, names: Sequence[str], control: str) -> None:
        """A comparison of nothing would pass as "no regression"."""
        if not (set(names) & self.times.keys()) - {control}:
            raise InputError(
                f"{self.label}: has {', '.join(self.times)}, so beside the control it shares no "
                "kernel with this run; give the same -k options"
            )

    def compare(self, times: Times, control: str, threshold: float) -> Json:
        """Each kernel's ratio to the control, now against then. `threshold` is in percent."""
        shared = [name for name in times if name in self.times and name != control]
        changes = []
        for name in shared:
            change = speedup(times[control], times[name]).minus(
                speedup(self.times[control], self.times[name])
            )
            verdict = change.verdict(len(shared), min(MARGIN, threshold / 100))
            changes.append(
                {
                    "kernel": name,
                    "speedup": change.ratio(),
                    "speedup_interval": change.ratio_interval(),
                    "verdict": verdict,
                    "regression": verdict == "slower" and 1 / change.ratio() > 1 + threshold / 100,
                }
            )
        return {
            "control": control,
            "threshold_percent": threshold,
            "changes": changes,
            "not_in_baseline": [name for name in times if name not in self.times],
            "only_in_baseline": [name for name in self.times if name not in times],
        }
