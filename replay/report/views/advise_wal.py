"""What each `wal_compression` would write and cost."""

from collections.abc import Sequence

from replay.results import words
from replay.results.advise_wal import ARCHIVE_CODECS, ImageCosts, StudiedCodec, WalAdvice
from replay.results.document import Block, Chart, Column, Point, Table

_MIB = 1 << 20


def _label(setting: str, wal: WalAdvice) -> str:
    return f"{setting} (now)" if setting == wal.current and not wal.mixed else setting


def _setting_column(wal: WalAdvice) -> Column:
    return Column("setting", "wal_compression", [_label(row.setting, wal) for row in wal.settings])


def _extent(wal: WalAdvice) -> str:
    said = []
    if wal.checkpoints is not None:
        said.append(
            f"This WAL holds {words.counted(wal.checkpoints, 'checkpoint')} and "
            f"{words.counted(wal.cycles, 'whole cycle')} between them."
        )
    if wal.seconds:
        said.append(f"Its commits span {words.seconds(wal.seconds)}, and rates are at that pace.")
    else:
        said.append("The commits do not show how fast the WAL was written, so there are no rates.")
    if wal.checkpoints is not None and not wal.covers_cycle:
        said.append("The figures hold for this WAL, but a whole cycle can differ widely from it.")
    if wal.mixed:
        said.append(f"It was written under several settings, of which {wal.current} came last.")
    if wal.major < 15:
        said.append(f"PostgreSQL {wal.major} has only off and pglz; lz4 and zstd came with 15.")
    return " ".join(said)


def _sizes(wal: WalAdvice) -> Table:
    rows = wal.settings
    columns = [
        _setting_column(wal),
        Column("image_bytes", "page images", [row.image_bytes for row in rows], "size"),
        Column(
            "image_bytes_interval",
            "95% interval",
            [row.image_bytes_interval for row in rows],
            "sizes",
        ),
        Column("wal_bytes", "all WAL", [row.wal_bytes for row in rows], "size"),
    ]
    per_day = [row.wal_bytes_per_day for row in rows]
    if any(per_day):
        columns.append(Column("wal_bytes_per_day", "a day", per_day, "size"))
    return Table.of("This WAL under each setting, which is also what a standby receives", *columns)


def _archive(wal: WalAdvice) -> list[Block]:
    if not wal.archive_bytes:
        withheld = wal.archive_withheld
        return [f"The sizes of a compressed archive are not given. {withheld}"] if withheld else []
    sizes = wal.archive_bytes
    table = Table.of(
        "This WAL in an archive, compressed by each tool at its default level",
        Column("setting", "wal_compression", [_label(setting, wal) for setting in sizes]),
        *(
            Column(f"archive_{codec}", codec, [row.get(codec) for row in sizes.values()], "size")
            for codec in ARCHIVE_CODECS
        ),
    )
    doubts = [
        (high - low) / (high + low)
        for by_codec in (wal.archive_bytes_interval or {}).values()
        for low, high in by_codec.values()
        if high + low > 0
    ]
    if not doubts:
        return [table]
    doubt = words.percent(max(doubts))
    return [table, f"These sizes are from a sample. Their 95% intervals are within {doubt}."]


def _seconds_columns(rows: Sequence[ImageCosts]) -> list[Column]:
    return [
        Column("write_seconds", "to write", [row.write_seconds for row in rows], "seconds"),
        Column("restore_seconds", "to restore", [row.restore_seconds for row in rows], "seconds"),
    ]


def _cpu(wal: WalAdvice) -> Table:
    rows = wal.settings
    columns = [_setting_column(wal), *_seconds_columns(rows)]
    if wal.seconds:
        writing = [row.write_core_share for row in rows]
        restoring = [row.restore_core_share for row in rows]
        columns.append(Column("write_core_share", "writing, of a core", writing, "percent"))
        columns.append(Column("restore_core_share", "restoring, of a core", restoring, "percent"))
    return Table.of("CPU for the page images, which is the codec's time alone", *columns)


def _chart(wal: WalAdvice) -> Chart:
    points = [
        Point(
            _label(row.setting, wal),
            row.image_bytes / _MIB,
            row.image_bytes_interval and [end / _MIB for end in row.image_bytes_interval],
        )
        for row in wal.settings
    ]
    return Chart("Page images by setting", "MiB", points)


def _studies(rows: Sequence[StudiedCodec]) -> Table:
    return Table.of(
        "Codecs that are not settings of a server",
        Column("codec", "codec", [row.codec for row in rows]),
        Column("image_bytes", "page images", [row.image_bytes for row in rows], "size"),
        *_seconds_columns(rows),
    )


def blocks(wal: WalAdvice) -> list[Block]:
    if not wal.settings:
        return ["This WAL has no page images, so every setting writes the same.", *_archive(wal)]
    shown: list[Block] = [_extent(wal), _chart(wal), _sizes(wal), *_archive(wal), _cpu(wal)]
    if wal.studies:
        shown.append(_studies(wal.studies))
    return shown
