"""What can be timed here."""

from replay.results.document import Column, Document, Table
from replay.results.kernels import KernelsResult


def _table(result: KernelsResult, op: str) -> Table:
    rows = [row for row in result.kernels if row.op == op]
    return Table.of(
        f"With --op {op}",
        Column("kernel", "kernel", [row.kernel for row in rows]),
        Column("state", "state", ["ready" if row.available else "missing" for row in rows]),
        Column("description", "what it is", [row.description for row in rows]),
    )


def document(result: KernelsResult) -> Document:
    answer = (
        "A kernel is one implementation of a codec, and -k takes any of those below. It also takes "
        "a level, as in zstd:9, and your own FILE.c or FILE.so[,fn=NAME][,cflags=FLAGS]."
    )
    return Document("Kernels", answer, [_table(result, "decompress"), _table(result, "compress")])
