"""What another setting would change."""

from typing import Any

from replay.model.units import Origin
from replay.report.document import (
    Block,
    Chart,
    Code,
    Column,
    Document,
    Point,
    Table,
    between,
    figure,
    number,
    percent,
    ratios,
    seconds,
    size,
    times,
)
from replay.report.views import scan
from replay.system.files import Json

_SHOWN_COLUMNS = 20
_MIB = 1 << 20


def _interval_column(key: str, rows: list[Json]) -> list[Any]:
    """Only where a sample left some doubt."""
    sampled = any(row[key] is None or row[key][0] != row[key][1] for row in rows)
    return [Column(key, "95% interval", between(size))] * sampled


def _labelled(name: str, subject: Json) -> str:
    return name + " (now)" * (name == subject["current"] and not subject["mixed"])


def _wal(wal: Json, scanned: Json) -> list[Block]:
    if not wal["settings"]:
        return []
    rows = [row | {"setting": _labelled(row["setting"], wal)} for row in wal["settings"]]
    images = Column("image_bytes", "images", size)
    cpu = [
        Column("write_seconds", "CPU to write", seconds),
        Column("restore_seconds", "CPU to restore", seconds),
    ]
    cores = [
        Column(f"{job}_core_share", f"{job}, of a core", percent) for job in ("write", "restore")
    ]
    span = (
        f"its commits span {seconds(wal['seconds'])}"
        if wal["seconds"]
        else "its commits do not show how fast it was written"
    )
    columns = [
        Column("setting", "wal_compression"),
        images,
        *_interval_column("image_bytes_interval", rows),
    ]
    columns += [Column("wal_bytes", "all WAL", size), *cpu, *(cores if wal["seconds"] else [])]
    studies = [{"codec": row["setting"]} | row for row in wal["settings"][1:]]
    points = [
        Point(
            row["setting"],
            row["image_bytes"] / _MIB,
            [end / _MIB for end in row["image_bytes_interval"] or []] or None,
        )
        for row in rows
    ]
    mixed = (
        f"This WAL was written under several settings, lastly {wal['current']}. As stored, its "
        f"images take {size(scanned['stored_image_bytes'])}."
    )
    return [
        *[mixed] * wal["mixed"],
        Chart("Page images by setting", "MiB", points),
        Table(f"This WAL under each setting ({span}; CPU is the codec's alone)", columns, rows),
        Table(
            "Studies: snappy, lz4hc and compressing images together are not server settings",
            [
                Column("codec", "codec"),
                Column("image_bytes", "one at a time", size),
                *cpu,
            ],
            studies,
        ),
    ]


def _columns(columns: list[Json]) -> list[Block]:
    def name(column: Json) -> str:
        return Origin(column["relation"], column["column"]).label

    rows = [
        {
            "name": name(c),
            "values": c["values"],
            "method": _labelled(method, c),
        }
        | row
        for c in columns[:_SHOWN_COLUMNS]
        for method, row in c["by_method"].items()
    ]
    heads = [Column("name", "column or file"), Column("values", "large values", number)]
    heads += [Column("method", "method"), Column("stored_bytes", "stored", size)]
    heads += _interval_column("stored_bytes_interval", rows)
    heads += [Column(f"{job}_seconds", f"CPU to {job} all", seconds) for job in ("write", "read")]
    title = "TOAST" + f", the {_SHOWN_COLUMNS} largest of {len(columns)}" * (
        len(columns) > _SHOWN_COLUMNS
    )
    blocks: list[Block] = [Table(title, heads, rows)] if rows else []
    if mixed := [f"{name(c)} ({size(c['stored_bytes'])})" for c in columns if c["mixed"]]:
        blocks.append(f"As stored now, under several methods: {', '.join(mixed)}.")
    if wide := [name(column) for column in columns if column["depends_on_row"]]:
        blocks.append(
            "Small values are compressed only if the rest of their row is wide, so the intervals "
            f"of these run from all of them compressed to none: {', '.join(wide)}."
        )
    if wasteful := [name(column) for column in columns if column["gains_nothing"]]:
        blocks.append(f"These pay for compression and gain nothing: {', '.join(wasteful)}.")
    return blocks


def _projection(projection: Json) -> list[Block]:
    if not projection["rows"]:
        why = projection["doubt"] or "it shows no codec at work on data of the kind in this input"
        return [f"No projection can be made from the profile: {why}."]
    columns = [
        Column("codec", "with"),
        Column("share", "share affected", percent),
        Column("time_ratio", "its time, times", figure),
        Column("speedup", "projected speed-up", times),
        Column("speedup_interval", "95% interval", ratios),
    ]
    title = (
        f"Projection, not a measurement, of {projection['denominator']}; it leaves out I/O and size"
    )
    blocks: list[Block] = [Table(title, columns, projection["rows"])]
    if projection["doubt"]:
        blocks.append(f"The profile's shares may be too low: {projection['doubt']}.")
    if projection["unmatched_share"] >= 0.005:
        share = percent(projection["unmatched_share"])
        blocks.append(
            f"Another {share} of the profile is in codecs, on data that this input lacks."
        )
    return blocks


def document(advice: Json) -> Document:
    blocks = scan.contents(advice["input"])
    blocks += _wal(advice["wal"], advice["input"]["wal"]) if advice["wal"] else []
    blocks += _columns(advice["columns"])
    blocks += _projection(advice["projection"]) if advice["projection"] else []
    changes = [each for each in advice["recommendations"] if each["change_to"]]
    for each in advice["recommendations"]:
        verdict = "no change" if each["decided"] else "no advice"
        verdict = f"change to {each['change_to']}" if each["change_to"] else verdict
        blocks.append(f"{each['subject']}: {verdict}; {each['reason']}.")
        blocks += [Code("\n".join(each["sql"]))] if each["sql"] else []
    if changes:
        listed = "; ".join(f"{each['subject']} to {each['change_to']}" for each in changes[:4])
        answer = (
            f"Recommended: {listed}" + f"; and {len(changes) - 4} more" * (len(changes) > 4) + "."
        )
        blocks.append(
            "This SQL has not been run. Existing values and WAL keep their method until they are "
            "rewritten. lz4 and zstd need a server that was built with them, of version 14 or "
            "later for columns and 15 for WAL."
        )
    elif open_ := [each["subject"] for each in advice["recommendations"] if not each["decided"]]:
        answer = f"This input cannot settle {' or '.join(open_)}."
        if len(open_) < len(advice["recommendations"]):
            answer += " No other change is worth making."
    else:
        answer = "No change is worth making."
    return Document("Advice", answer, blocks, [*scan.notes(advice["input"]), *advice["notes"]])
