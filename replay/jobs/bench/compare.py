"""From times to speed-ups. The sample is the worker process; within one, turns are paired."""

import numpy as np
from msgspec.structs import asdict

from replay.jobs.bench.measurements import Times, Timing
from replay.jobs.bench.workload import Workload
from replay.kernels import rules
from replay.model.blobs import Array
from replay.model.intervals import Estimate
from replay.results.bench import FileComparison, GroupRow, KernelRow, Speed


def speedup(reference: Array, other: Array) -> Estimate:
    """Of the logarithm. The median of a process shrugs off the turns that were interrupted."""
    return Estimate.of(np.median(np.log(reference / other), axis=1))


def level(times: Array) -> Estimate:
    """Of the logarithm of one kernel's time."""
    return Estimate.of(np.median(np.log(times), axis=1))


def speeds(times: Times) -> list[Speed]:
    """Of each kernel, against the first."""
    reference = next(iter(times))
    rows = []
    for name, own in times.items():
        estimate, own_level = speedup(times[reference], own), level(own)
        nanoseconds = level(times[reference]).ratio() / estimate.ratio() * 1e9
        scale, ends = nanoseconds / own_level.ratio(), own_level.ratio_interval()
        rows.append(
            Speed(
                kernel=name,
                speedup=estimate.ratio(),
                speedup_interval=estimate.ratio_interval(),
                verdict="reference" if name == reference else estimate.verdict(len(times) - 1),
                ns_per_byte=nanoseconds,
                ns_per_byte_interval=ends and [scale * end for end in ends],
                gb_per_second=1 / nanoseconds,
            )
        )
    return rows


def kernel_rows(measured: Timing, workload: Workload) -> list[KernelRow]:
    rows = zip(speeds(measured.times), measured.kernels, measured.stream_sizes, strict=True)
    return [
        KernelRow(
            **asdict(speed),
            op=kernel.op,
            stored_bytes=int(rules.kept_sizes(workload.units, sizes).sum()),
            kept_raw=int(np.count_nonzero(~rules.kept_compressed(workload.units, sizes))),
            description=kernel.description,
        )
        for speed, kernel, sizes in rows
    ]


def against_first_file(measured: Timing) -> list[FileComparison]:
    """The user's files share a compiler and flags, so one against another tests a patch fairly."""
    files = [kernel.name for kernel in measured.kernels if kernel.from_user]
    if len(files) < 2:
        return []
    return [
        FileComparison(
            kernel=speed.kernel,
            against=files[0],
            speedup=speed.speedup,
            speedup_interval=speed.speedup_interval,
            verdict=speed.verdict,
        )
        for speed in speeds({name: measured.times[name] for name in files})[1:]
    ]


def breakdown(measured: Timing, workload: Workload) -> list[GroupRow]:
    # Over all values of a process, since one value may hold few units of a group, or none.
    seconds, raw_bytes = measured.seconds.sum(axis=1), measured.raw_bytes.sum(axis=1)
    rows = []
    for group, name in enumerate(workload.group_names):
        seen = raw_bytes[:, group] > 0
        if not seen.any():
            continue
        times = {
            kernel.name: (seconds[seen, index, group] / raw_bytes[seen, group])[:, None]
            for index, kernel in enumerate(measured.kernels)
        }
        sizes = workload.units.raw_sizes[workload.groups == group]
        shares = seconds[:, :, group].sum(axis=0) / seconds.sum(axis=(0, 2))
        rows += [
            GroupRow(
                **asdict(speed),
                group=name,
                units=len(sizes),
                raw_bytes=int(sizes.sum()),
                share_of_time=float(share),
            )
            for speed, share in zip(speeds(times), shares, strict=True)
        ]
    return rows
