"""What is in an input."""

from collections.abc import Sequence

from replay.results import words
from replay.results.document import Block, Column, Document, Table
from replay.results.scan import Amounts, Contents, WalBytes, WalContents

_MOST_ROWS = 10
_NO_RELATION = "(none, as for commits)"


def _amount_columns(rows: Sequence[Amounts]) -> list[Column]:
    ratios = [row.raw_bytes / row.stored_bytes if row.stored_bytes else None for row in rows]
    return [
        Column("count", "units", [row.count for row in rows], "number"),
        Column("stored_bytes", "stored", [row.stored_bytes for row in rows], "size"),
        Column("raw_bytes", "raw", [row.raw_bytes for row in rows], "size"),
        Column("ratio", "ratio", ratios, "figure"),
    ]


def _wal_sentence(wal: WalContents) -> str:
    version = f"PostgreSQL {wal.major}"
    if not wal.first_lsn:
        return f"This is WAL of {version}, but no whole record of it is in the range that was read."
    counts = "" if wal.records is None else f", in {words.counted(wal.records, 'record')}"
    if wal.checkpoints is not None:
        counts += f", with {words.counted(wal.checkpoints, 'checkpoint')}"
    return (
        f"This is WAL of {version} from {wal.first_lsn} to {wal.last_lsn}{counts}. "
        f"Reading stopped at {wal.end}."
    )


def notes(scan: Contents) -> list[str]:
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
            f"For {words.counted(datums.inferred, 'datum')}, no catalog or pointer says how the "
            "bytes are stored, so that was inferred by trying to decode them."
        )
    if datums.rebuilt:
        said.append(
            f"For {words.counted(datums.rebuilt, 'datum')}, the stored bytes were rebuilt from a "
            "SELECT, and have the size that the server reports."
        )
    if datums.incomplete:
        said.append(
            f"The whole input holds only part of {words.counted(datums.incomplete, 'value')}. "
            "Such values are not counted."
        )
    if scan.estimated:
        said.append("Some totals are scaled up from a sample.")
    return [*said, *scan.notes]


def contents(scan: Contents) -> list[Block]:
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


def _byte_columns(rows: Sequence[WalBytes], total: int) -> list[Column]:
    return [
        Column("bytes", "WAL", [row.bytes for row in rows], "size"),
        Column("share", "share", [row.bytes / total for row in rows], "percent"),
        Column("image_bytes", "of it page images", [row.image_bytes for row in rows], "size"),
        Column("records", "records", [row.records for row in rows], "number"),
    ]


def _largest(
    title: str, noun: str, names: list[str], rows: Sequence[WalBytes], total: int
) -> Table:
    """The last row adds up those that are not shown, so that every byte is in the table."""
    shown, rest = list(rows[:_MOST_ROWS]), rows[_MOST_ROWS:]
    names = names[:_MOST_ROWS]
    if rest:
        names.append(f"({len(rest):,} more)")
        shown.append(
            WalBytes(
                records=sum(row.records for row in rest),
                bytes=sum(row.bytes for row in rest),
                image_bytes=sum(row.image_bytes for row in rest),
            )
        )
    return Table.of(title, Column(noun, noun, names), *_byte_columns(shown, total))


def wal_accounts(wal: WalContents | None) -> list[Block]:
    """Where the WAL comes from."""
    if not wal or not wal.record_bytes:
        return []
    blocks: list[Block] = []
    total = wal.record_bytes
    if tables := wal.by_table:
        title = "WAL by table, with its indexes, TOAST table and partitions"
        blocks.append(_largest(title, "table", [row.table for row in tables], tables, total))
    if relations := wal.by_relation:
        names = [row.relation or _NO_RELATION for row in relations]
        blocks.append(_largest("WAL by relation", "relation", names, relations, total))
    if managers := wal.by_rmgr:
        names = [row.rmgr for row in managers]
        blocks.append(_largest("WAL by resource manager", "rmgr", names, managers, total))
    return blocks


def _naming_notes(wal: WalContents | None) -> list[str]:
    if not wal or not any(row.relation and not row.table for row in wal.by_relation or ()):
        return []
    if not wal.by_table:
        return ["Relations go by their file numbers. --dsn asks their server for the names."]
    return [
        "A relation that goes by its file number is in another database, or has been dropped or "
        "rewritten since."
    ]


def _largest_writer(wal: WalContents | None) -> str:
    if not wal or not wal.record_bytes:
        return ""
    writers = [(f"the table {row.table}", row.bytes) for row in wal.by_table or ()]
    writers += [
        (f"the relation {row.relation}", row.bytes)
        for row in wal.by_relation or ()
        if row.relation and not row.table
    ]
    if not writers:
        return ""
    name, size = max(writers, key=lambda writer: writer[1])
    share = words.percent(size / wal.record_bytes)
    return (
        f" Its WAL records take {words.size(wal.record_bytes)}, and {name} wrote {share} of that."
    )


def _largest_units(scan: Contents) -> list[Block]:
    """Where the WAL has its accounts, this is only for the values that a server gave."""
    has_accounts = scan.wal is not None and scan.wal.by_relation is not None
    top = [row for row in scan.top_relations if row.column or not has_accounts]
    if not top:
        return []
    names = [Column("relation", "relation", [row.relation for row in top])]
    if any(row.column for row in top):
        names.append(Column("column", "column", [row.column for row in top]))
    return [Table.of("Where the units are, by raw size", *names, *_amount_columns(top))]


def document(scan: Contents) -> Document:
    counts = {
        "page image": scan.wal.images if scan.wal else None,
        "datum": scan.datums.count,
        "slice": scan.slices.count or None,
    }
    held = [words.counted(count, noun) for noun, count in counts.items() if count is not None]
    answer = f"The input holds {words.listed(held) or 'no units'}.{_largest_writer(scan.wal)}"
    blocks = [*contents(scan), *wal_accounts(scan.wal), *_largest_units(scan)]
    return Document("What the input holds", answer, blocks, notes(scan) + _naming_notes(scan.wal))
