"""What can be timed on this machine."""

from typing import ClassVar

from msgspec import Struct

from replay.results.base import Result


class ListedKernel(Struct):
    kernel: str
    op: str
    available: bool
    description: str  # For a kernel that is not available, what it needs.


class KernelsResult(Result, kw_only=True):
    kind: ClassVar[str] = "kernels"

    kernels: list[ListedKernel]

    def main_table(self) -> list[ListedKernel]:
        return self.kernels
