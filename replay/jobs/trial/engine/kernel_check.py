"""The checks that a kernel must pass before any server runs it."""

import random
from collections.abc import Sequence

from replay.errors import KernelError
from replay.jobs.bench import timing, workload
from replay.kernels import registry
from replay.kernels.kernel import Kernel
from replay.model.units import PAGE_SIZE, Units
from replay.postgres.installation import Installation
from replay.sources import raw
from replay.trace.trace import Trace

_PROGRAM_BYTES = 3 << 19


def _varied_units(installation: Installation) -> list[Units]:
    """Code, tables and text from the server's program, repeats at every distance, and noise."""
    program = installation.program("postgres").read_bytes()
    samples = b"".join(
        program[start : start + PAGE_SIZE]
        for start in range(0, len(program), max(len(program) * PAGE_SIZE // _PROGRAM_BYTES, 1))
    )
    chance = random.Random(0)
    periods = [*range(1, 70), *range(70, 4200, 97)]
    repeats = b"".join(chance.randbytes(period) * (2 + 700 // period) for period in periods)
    return [
        *(raw.slices(samples, size, "the server's program") for size in (2100, 1 << 19)),
        *(raw.slices(repeats, size, "repeats") for size in (131, PAGE_SIZE)),
        raw.slices(bytes(1 << 16) + chance.randbytes(1 << 16), PAGE_SIZE, "zeros and noise"),
    ]


def check(
    kernels: Sequence[Kernel], installation: Installation, own_data: Sequence[Units] = ()
) -> None:
    """As `bench` checks them: in a process of their own, with guards around every buffer."""
    units = Units.join([*own_data, *_varied_units(installation)])
    units = units.select(units.raw_sizes > 0)
    for kernel in kernels:
        given = workload.as_pglz(units, []) if kernel.op == "decompress" else units
        arranged = workload.arrange(given, kernel.op, *workload.grouped(given, None))
        for failure in timing.measure(arranged, [kernel], None).failures:
            raise KernelError(
                f"{failure.kernel} {failure.problem}, on {failure.unit}, so no server was given it"
            )


def checked_kernels(
    spec: str, installation: Installation, trace: Trace | None = None
) -> list[Kernel]:
    """The compressor and the decompressor that `spec` has, for an `Arm`."""
    kernels = registry.for_server(spec, installation.bindir)
    check(kernels, installation, [trace.units] if trace else [])
    return kernels
