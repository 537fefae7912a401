"""What codecs cost in CPU, timed on the code that a server runs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from replay.bench import timing
from replay.bench.workload import arrange
from replay.blobs import Array, Blobs
from replay.errors import KernelError
from replay.files import StrPath
from replay.kernels import registry, rules, system
from replay.kernels.kernel import Kernel, Op
from replay.progress import Progress
from replay.sampling import Sampler
from replay.units import Kind, Origin, Units

_TIMED_BYTES = 12 << 20
_EFFORT = timing.Effort(processes=5, values=3)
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
    names: Sequence[Origin | None] = units.origins
    groups = units.rows["origin"].astype(np.intp)
    if units.rows["kind"][0] == Kind.page_image:
        names, groups = [None], np.zeros_like(groups)
    workload = arrange(units, "compress", groups, list(map(str, names)))

    def as_stored(codec: str) -> Blobs:
        streams = workload.streams(codec)
        kept = rules.kept_compressed(workload.units, streams.sizes)
        return Blobs(streams.data, streams.offsets, streams.sizes * kept).packed()

    measured = timing.measure(workload, kernels, _EFFORT, streams=as_stored, progress=progress)
    for failure in measured.failures:
        raise KernelError(f"{failure.kernel} {failure.problem}")
    rates = _seconds_a_byte(measured)
    by_kernel = {
        (kernel.codec, kernel.op): rate for kernel, rate in zip(kernels, rates, strict=True)
    }
    return {
        name: {"none": Cost()}
        | {k.codec: Cost(*(float(by_kernel[k.codec, op][group]) for op in OPS)) for k in kernels}
        for group, name in enumerate(names)
    }
