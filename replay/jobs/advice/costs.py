"""What codecs cost in CPU, timed on the code that a server runs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from replay.errors import KernelError
from replay.jobs.bench import job, timing
from replay.jobs.bench.workload import arrange
from replay.kernels import registry, rules, system
from replay.kernels.kernel import Kernel, Op
from replay.model.blobs import Array, Blobs
from replay.model.sampling import Sampler, column_and_size
from replay.model.units import Kind, Method, Origin, Units
from replay.system.files import StrPath
from replay.system.progress import Progress

_TIMED_BYTES = 8 << 20
_FEWEST_PROCESSES = 5
OPS: tuple[Op, ...] = ("compress", "decompress")


@dataclass(frozen=True)
class Cost:
    """Seconds for a raw byte. A unit that stays raw costs the attempt to write, and no read."""

    compress: float = 0
    decompress: float = 0


Costs = Mapping[str, Cost]  # By codec.


def server_kernels(codecs: Sequence[str], pg: StrPath | None, notes: list[str]) -> list[Kernel]:
    kernels = []
    for codec in codecs:
        for op in OPS:
            if codec == "pglz":
                lineup = registry.reference(op, pg)
                kernels += lineup.kernels
                notes += [note for note in lineup.notes if note not in notes]
            else:
                kernels.append(system.kernel(codec, op))
    return kernels


def _seconds_a_byte(measured: timing.Timing) -> Array:
    """By kernel and group: the median of the processes that met the group."""
    seconds, raw_bytes = measured.seconds.sum(axis=1), measured.raw_bytes.sum(axis=1)
    met = np.where(raw_bytes > 0, raw_bytes, np.nan)[:, None, :]
    return np.asarray(np.nanmedian(seconds / met, axis=0))


def measure(
    units: Units, kernels: Sequence[Kernel], progress: Progress
) -> dict[Origin | None, Costs]:
    """For each column of these datums, or under None for these page images."""
    sampler = Sampler(_TIMED_BYTES, by_column=True)
    sampler.add(units)
    units = sampler.finish()
    are_images = units.rows["kind"][0] == Kind.page_image
    # Units are sampled at different rates, so each sort is timed apart and then weighted.
    sorts = (column_and_size(units) * len(Method) + units.rows["method"]) * (not are_images)
    codes, groups = np.unique(sorts, return_inverse=True)
    workload = arrange(units, "compress", groups, list(map(str, codes)))

    def as_stored(codec: str) -> Blobs:
        streams = workload.streams(codec)
        kept = rules.kept_compressed(workload.units, streams.sizes)
        return Blobs(streams.data, streams.offsets, streams.sizes * kept).packed()

    to_meet_all = -(-len(workload.parts) // job.PARTS_A_WORKER)
    effort = timing.Effort(max(to_meet_all, _FEWEST_PROCESSES), values=3)
    measured = timing.measure(workload, kernels, effort, streams=as_stored, progress=progress)
    for failure in measured.failures:
        raise KernelError(f"{failure.kernel} {failure.problem}")
    owners = units.rows["origin"] * (not are_images)
    amounts = units.rows["weight"] * units.raw_sizes
    rates = {
        (kernel.codec, kernel.op): np.bincount(owners, amounts * by_group[groups])
        / np.bincount(owners, amounts)
        for kernel, by_group in zip(kernels, _seconds_a_byte(measured), strict=True)
    }
    return {
        name: {"none": Cost()}
        | {k.codec: Cost(*(float(rates[k.codec, op][owner]) for op in OPS)) for k in kernels}
        for owner, name in enumerate([None] if are_images else units.origins)
    }
