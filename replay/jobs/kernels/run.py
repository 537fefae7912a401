"""What can be timed on this machine."""

from typing import get_args

from replay.errors import ReplayError
from replay.kernels import registry
from replay.kernels.kernel import Op
from replay.results.kernels import KernelsResult, ListedKernel
from replay.system.files import StrPath


def list_kernels(pg: StrPath | None = None) -> KernelsResult:
    rows = []
    for op in get_args(Op):
        registry.reference(op, pg)  # A --pg that does not work is an error, not a missing kernel.
        for name in registry.names(op):
            try:
                available, description = True, registry.resolve(name, op, pg).description
            except ReplayError as error:
                available, description = False, str(error)
            rows.append(ListedKernel(name, op, available, description))
    return KernelsResult(kernels=rows)
