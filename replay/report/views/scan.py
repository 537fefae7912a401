"""What is in an input."""

from replay.report.document import Block, Column, Document, Table, figure, number, size
from replay.system.files import Json

_AMOUNTS = [
    Column("count", "units", number),
    Column("stored_bytes", "stored", size),
    Column("raw_bytes", "raw", size),
    Column("ratio", "ratio", figure),
]


def _with_ratio(row: Json) -> Json:
    return row | {"ratio": row["raw_bytes"] / row["stored_bytes"] if row["stored_bytes"] else None}


def _wal_sentence(wal: Json) -> str:
    records = "Part of the WAL" if wal["records"] is None else f"{wal['records']:,} WAL records"
    span = f", {wal['first_lsn']} to {wal['last_lsn']}" if wal["first_lsn"] else ""
    return f"{records} of PostgreSQL {wal['major']}{span}. The WAL ends with {wal['end']}."


def notes(scan: Json) -> list[str]:
    datums = scan["datums"]
    said = [f"Gap in the WAL: {gap}." for gap in (scan["wal"] or {}).get("gaps", [])]
    for part, units in ((scan["wal"], "page images"), (datums, "datums")):
        if part and part["filtered"]:
            said.append(f"A filter left out some {units}.")
    if not datums["searched"]:
        said.append("Datums were not looked for; --datums looks for them in WAL.")
    if datums["inferred"]:
        said.append(
            f"{datums['inferred']:,} datums are inferred: no catalog or pointer confirms them."
        )
    if datums["rebuilt"]:
        said.append(
            f"{datums['rebuilt']:,} datums were rebuilt from a SELECT, to their stored size."
        )
    if datums["incomplete"]:
        said.append(
            f"Values left out, since the input holds only part of each: {datums['incomplete']:,}."
        )
    if scan["estimated"]:
        said.append("Some totals are scaled up from a sample.")
    return [*said, *scan["notes"]]


def contents(scan: Json) -> list[Block]:
    wal = scan["wal"]
    images = {
        m: row | {"count": row["images"]} for m, row in (wal or {}).get("by_method", {}).items()
    }
    kinds = {"page images": images, "datums": scan["datums"]["by_method"]}
    rows = [
        _with_ratio({"kind": kind, "method": method} | amounts)
        for kind, by_method in (kinds | {"slices": {"none": scan["slices"]}}).items()
        for method, amounts in by_method.items()
        if amounts["count"]
    ]
    blocks: list[Block] = [_wal_sentence(wal)] if wal else []
    columns = [Column("kind", "kind"), Column("method", "method"), *_AMOUNTS]
    return [*blocks, Table("In the input", columns, rows)] if rows else blocks


def document(scan: Json) -> Document:
    blocks = contents(scan)
    relations = [_with_ratio(row) for row in scan["top_relations"]]
    if relations:
        named = [Column("column", "column")] * any(row["column"] for row in relations)
        columns = [Column("relation", "relation"), *named, *_AMOUNTS]
        blocks.append(Table("Top relations, by raw size", columns, relations))
    counts = {
        "page images": scan["wal"] and scan["wal"]["images"],
        "datums": scan["datums"]["count"],
        "slices": scan["slices"]["count"] or None,
    }
    held = " and ".join(f"{count:,} {kind}" for kind, count in counts.items() if count is not None)
    answer = f"The input holds {held or 'no units'}."
    if "units" in scan:
        answer += f" The trace has {scan['units']:,} units."
    return Document("What the input holds", answer, blocks, notes(scan))
