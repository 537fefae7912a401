"""From the names that users type to kernels."""

import dataclasses
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import get_args

from replay.cyext.convention import Convention
from replay.errors import ReplayError, UnavailableError
from replay.kernels import codecs, compiled, own, table
from replay.kernels.kernel import Kernel, Op
from replay.postgres import installation
from replay.system.files import StrPath

STAND_INS: dict[Op, str] = {"decompress": "pglz-hacked", "compress": "pglz-vanilla"}


def names(op: Op) -> list[str]:
    return ["postgres", *own.kernels(op), *table.LIBRARY_KERNELS, "memcpy"]


def resolve(spec: str, op: Op, pg: StrPath | None = None) -> Kernel:
    if compiled.names_a_file(spec):
        return compiled.user_kernel(spec, op)
    name = spec.lower()
    if name == "postgres":
        return compiled.postgres_kernel(installation.find(pg, "pg_config"), op)
    if name == "memcpy":
        return codecs.memcpy(op)
    if name.partition(":")[0] in table.LIBRARY_KERNELS:
        return table.library_kernel(name, op)
    if name in own.kernels(op):
        return own.kernels(op)[name]
    raise ReplayError(
        f"no kernel {spec} can {op}; there are {', '.join(names(op))}, or give a .c or .so file"
    )


def _pglz_kernels(spec: str, pg: StrPath | None) -> list[Kernel]:
    if compiled.names_a_file(spec):
        return compiled.user_kernels(spec)
    ops: tuple[Op, ...] = get_args(Op)
    name = spec.lower()
    kernels = [resolve(name, op, pg) for op in ops if name in ("postgres", *own.kernels(op))]
    if not kernels:
        ours = dict.fromkeys(name for op in ops for name in own.kernels(op))
        raise ReplayError(
            f"{spec} is no pglz kernel, so it cannot replace a server's pglz; "
            f"there are {', '.join(ours)}, or give a .c or .so file"
        )
    return kernels


def for_server(spec: str, pg: StrPath | None = None) -> list[Kernel]:
    """What `spec` can replace in a server: pglz's decompressor, its compressor, or both.

    A server also asks a decompressor for prefixes, so this one is checked on those too.
    """
    return [
        dataclasses.replace(kernel, convention=Convention.PGLZ_DECOMPRESS_PREFIXES)
        if kernel.op == "decompress"
        else kernel
        for kernel in _pglz_kernels(spec, pg)
    ]


@dataclass(frozen=True)
class Lineup:
    """The kernels of one run. The first is the reference for speed-ups."""

    kernels: list[Kernel]
    notes: list[str]


def reference(op: Op, pg: StrPath | None = None) -> Lineup:
    """PostgreSQL's own code, or what stands in for it."""
    try:
        return Lineup([resolve("postgres", op, pg)], [])
    except ReplayError as error:
        if pg is not None:
            raise
        note = f"{STAND_INS[op]} stands in for PostgreSQL's own code: {error}."
        return Lineup([resolve(STAND_INS[op], op)], [note])


def line_up(specs: Sequence[str], op: Op, pg: StrPath | None = None) -> Lineup:
    """The reference and `specs`, or without any, each default kernel that this machine has."""
    lineup = reference(op, pg)
    chosen = [resolve(spec, op, pg) for spec in specs]
    if not specs:
        only_on_request = ("lz4hc", "snappy") if op == "decompress" else ()
        for name in (name for name in names(op)[1:] if name not in only_on_request):
            try:
                chosen.append(resolve(name, op))
            except UnavailableError as error:
                lineup.notes.append(f"{name} is left out: {error}.")
    if lineup.kernels[0] in chosen:
        chosen.remove(lineup.kernels[0])
    seen = Counter([lineup.kernels[0].name])
    for kernel in chosen:  # A kernel given twice races itself, which shows the noise.
        seen[kernel.name] += 1
        suffix = f"#{seen[kernel.name]}" if seen[kernel.name] > 1 else ""
        lineup.kernels.append(dataclasses.replace(kernel, name=kernel.name + suffix))
    return lineup
