"""An earlier run to compare with, and whether it can be compared."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyperf

from replay.errors import InputError
from replay.jobs.bench.measurements import Times
from replay.jobs.bench.regression import UNJUDGED
from replay.jobs.bench.sample import Sample
from replay.kernels import registry
from replay.kernels.kernel import Kernel
from replay.model.blobs import Array
from replay.results import saved, words
from replay.results.bench import BenchResult
from replay.results.machine import this_machine
from replay.system.files import StrPath


@dataclass(frozen=True)
class Baseline:
    label: str
    result: BenchResult
    times: Times

    @classmethod
    def load(cls, path: StrPath) -> Self:
        result = saved.load(path, BenchResult)
        try:
            suite = pyperf.BenchmarkSuite.loads(json.dumps(saved.read_json(path)))
            times = {
                benchmark.get_name(): np.array([r.values for r in benchmark.get_runs() if r.values])
                for benchmark in suite
            }
            if len({values.shape for values in times.values()}) != 1:
                raise ValueError("its kernels were not timed in the same rounds")
            if any(len(values) < 2 for values in times.values()):
                raise ValueError("it has fewer than two processes")
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise InputError(f"{path}: not a file that `replay bench -o` wrote: {error}") from error
        return cls(str(path), result, times)

    @property
    def disturbed(self) -> Array:
        """By process."""
        count = len(next(iter(self.times.values())))
        return np.isin(np.arange(count), self.result.disturbed_processes)

    def check_input(self, sample: Sample) -> None:
        if (self.result.sample_digest or self.result.digest) == sample.sample_digest:
            return
        then, now = self.result.input.digest, sample.summary.digest
        if then == now:
            raise InputError(
                f"{self.label}: a baseline of other units of this input; use the same filters, "
                "--datums, --sample and --seed"
            )
        raise InputError(
            f"{self.label}: a baseline of other input (digest {then}, now {now}); use the same "
            "files, filters, --slice, --sample and --seed"
        )

    def control(self, kernels: Sequence[Kernel]) -> str:
        """The kernel that is the same code in both runs: the reference, or else its stand-in."""
        reference = kernels[0]
        if self.result.op != reference.op:
            raise InputError(
                f"{self.label}: a baseline for --op {self.result.op}, not {reference.op}"
            )
        before = {(row.kernel, row.description) for row in self.result.results}
        shared = ({kernel.name for kernel in kernels} & self.times.keys()) - {UNJUDGED}
        unchanged = {
            kernel.name for kernel in kernels if (kernel.name, kernel.description) in before
        }
        stand_in = registry.STAND_INS[reference.op]
        controls = [name for name in (reference.name, stand_in) if name in shared & unchanged]
        if not controls:
            raise InputError(
                f"{self.label}: made with another PostgreSQL build or none, so the two runs share "
                f"no control; run both with -k {stand_in}"
            )
        if shared == {controls[0]}:  # A comparison of nothing would pass as "no regression".
            raise InputError(
                f"{self.label}: has {', '.join(self.times)}, so beside the control it shares no "
                "kernel to judge with this run; give the same -k options"
            )
        return controls[0]

    def notes(self) -> list[str]:
        then, now = self.result.header.machine, this_machine()
        traits = {
            "CPU": (then.cpu, now.cpu),
            "CPU path": (then.cpu_path, now.cpu_path),
            "compiler": (then.compiler, now.compiler),
        }
        changed = [name for name, (old, new) in traits.items() if old != new]
        return [f"The baseline had another {words.listed(changed)}."] if changed else []
