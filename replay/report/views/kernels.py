"""What can be timed here."""

from replay.report.document import Block, Column, Document, Table
from replay.system.files import Json


def document(result: Json) -> Document:
    columns = [Column("kernel", "kernel"), Column("state", "state"), Column("description", "what")]
    rows = [
        row | {"state": "ready" if row["available"] else "missing"} for row in result["kernels"]
    ]
    tables: list[Block] = [
        Table(f"--op {op}", columns, [row for row in rows if row["op"] == op])
        for op in ("decompress", "compress")
    ]
    answer = "Also: a level, as in zstd:9, and your own FILE.c or FILE.so[,fn=NAME][,cflags=FLAGS]."
    return Document("Kernels", answer, tables)
