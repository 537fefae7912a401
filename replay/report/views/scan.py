"""What is in an input."""

from collections.abc import Sequence

import msgspec

from replay.results import words
from replay.results.document import Block, Column, Document, Table
from replay.results.scan import Amounts, Contents, WalContents


def _amount_columns(rows: Sequence[Amounts]) -> list[Column]:
    ratios = [row.raw_bytes / row.stored_bytes if row.stored_bytes else None for row in rows]
    return [
        Column("count", "units", [row.count for row in rows], "number"),
        Column("stored_bytes", "stored", [row.stored_bytes for row in rows], "size"),
        Column("raw_bytes", "raw", [row.raw_bytes for row in rows], "size"),
        Column("ratio", "ratio", ratios, "figure"),
    ]


def _wal_sentence(wal: WalContents) -> str:
    records = "Part of the WAL" if wal.records is None else f"{wal.records:,} WAL records"
    span = f", {wal.first_lsn} to {wal.last_lsn}" if wal.first_lsn else ""
    return f"{records} of PostgreSQL {wal.major}{span}. The WAL ends with {wal.end}."


def notes(scan: Contents) -> list[str]:
    scan = msgspec.convert(scan, Contents) if isinstance(scan, dict) else scan
    datums = scan.datums
    said = [f"Gap in the WAL: {gap}." for gap in scan.wal.gaps] if scan.wal else []
    if scan.wal and scan.wal.filtered:
        said.append("A filter left out some page images.")
    if datums.filtered:
        said.append("A filter left out some datums.")
    if not datums.searched:
        said.append("Datums were not looked for; --datums looks for them in WAL.")
    if datums.inferred:
        said.append(
            f"{datums.inferred:,} datums are inferred: no catalog or pointer confirms them."
        )
    if datums.rebuilt:
        said.append(f"{datums.rebuilt:,} datums were rebuilt from a SELECT, to their stored size.")
    if datums.incomplete:
        said.append(
            f"Values left out, since the input holds only part of each: {datums.incomplete:,}."
        )
    if scan.estimated:
        said.append("Some totals are scaled up from a sample.")
    return [*said, *scan.notes]


def contents(scan: Contents) -> list[Block]:
    scan = msgspec.convert(scan, Contents) if isinstance(scan, dict) else scan
    groups = {}
    for method, images in scan.wal.by_method.items() if scan.wal else ():
        groups["page images", method] = Amounts(
            count=images.images, stored_bytes=images.stored_bytes, raw_bytes=images.raw_bytes
        )
    for method, datums in scan.datums.by_method.items():
        groups["datums", method] = datums
    groups["slices", "none"] = scan.slices
    groups = {group: amounts for group, amounts in groups.items() if amounts.count}
    blocks: list[Block] = [_wal_sentence(scan.wal)] if scan.wal else []
    if groups:
        blocks.append(
            Table.of(
                "In the input",
                Column("kind", "kind", [kind for kind, _ in groups]),
                Column("method", "method", [method for _, method in groups]),
                *_amount_columns(list(groups.values())),
            )
        )
    return blocks


def document(scan: Contents) -> Document:
    blocks = contents(scan)
    if top := scan.top_relations:
        names = [Column("relation", "relation", [row.relation for row in top])]
        if any(row.column for row in top):
            names.append(Column("column", "column", [row.column for row in top]))
        blocks.append(Table.of("Top relations, by raw size", *names, *_amount_columns(top)))
    counts = {
        "page image": scan.wal.images if scan.wal else None,
        "datum": scan.datums.count,
        "slice": scan.slices.count or None,
    }
    held = [words.counted(count, noun) for noun, count in counts.items() if count is not None]
    answer = f"The input holds {words.listed(held) or 'no units'}."
    return Document("What the input holds", answer, blocks, notes(scan))
