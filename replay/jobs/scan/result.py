"""From a summary to what `scan` and `capture` report."""

from msgspec.structs import asdict

from replay.model.names import Owner
from replay.model.summary import Summary, Totals
from replay.model.units import DATUM_KINDS, Kind, Method, format_lsn
from replay.model.wal_facts import NO_RELATION, Account, Accounts, add_accounts
from replay.results.capture import CaptureResult
from replay.results.scan import (
    Amounts,
    Contents,
    DatumContents,
    GroupAmounts,
    ImageAmounts,
    OriginAmounts,
    RelationBytes,
    RmgrBytes,
    ScanResult,
    TableBytes,
    WalContents,
)

_TOP_RELATIONS = 10
_IMAGES = (Kind.page_image,)


def _amounts(totals: Totals) -> Amounts:
    return Amounts(
        count=round(totals.units),
        stored_bytes=round(totals.stored_bytes),
        raw_bytes=round(totals.raw_bytes),
    )


def _image_amounts(totals: Totals) -> ImageAmounts:
    rounded = _amounts(totals)
    return ImageAmounts(
        images=rounded.count, stored_bytes=rounded.stored_bytes, raw_bytes=rounded.raw_bytes
    )


def _largest_first(accounts: Accounts) -> list[tuple[str, Account]]:
    return sorted(accounts.items(), key=lambda pair: (-pair[1].bytes, pair[0]))


def _by_relation(accounts: Accounts, owners: dict[str, Owner]) -> list[RelationBytes]:
    return [
        RelationBytes(
            relation=None if name == NO_RELATION else name,
            table=owners[name].table if name in owners else None,
            **account._asdict(),
        )
        for name, account in _largest_first(accounts)
    ]


def _by_table(accounts: Accounts, owners: dict[str, Owner]) -> list[TableBytes]:
    tables: Accounts = {}
    named = (name for name in accounts if name in owners)
    add_accounts(tables, ((owners[name].table, accounts[name]) for name in named))
    return [TableBytes(table=name, **each._asdict()) for name, each in _largest_first(tables)]


def _by_rmgr(accounts: Accounts) -> list[RmgrBytes]:
    return [RmgrBytes(rmgr=name, **each._asdict()) for name, each in _largest_first(accounts)]


def _wal(summary: Summary) -> WalContents | None:
    facts = summary.wal
    if facts is None:
        return None
    images = _amounts(summary.total(_IMAGES))
    wal = WalContents(
        major=facts.major,
        segment_size=facts.segment_size or None,
        timelines=facts.timelines,
        records=facts.records,
        record_bytes=None if facts.records is None else facts.record_bytes,
        first_lsn=format_lsn(facts.first_lsn) if facts.first_lsn else None,
        last_lsn=format_lsn(facts.last_lsn) if facts.last_lsn else None,
        images=images.count,
        stored_image_bytes=images.stored_bytes,
        raw_image_bytes=images.raw_bytes,
        by_method={m.name: _image_amounts(summary.total(_IMAGES, m.name)) for m in Method},
        filtered=summary.images_filtered,
        gaps=facts.gaps,
        end=facts.end,
        checkpoints=None if facts.checkpoints is None else len(facts.checkpoints),
    )
    if facts.by_relation is not None and facts.by_rmgr is not None:
        wal.by_relation = _by_relation(facts.by_relation, summary.owners)
        wal.by_table = _by_table(facts.by_relation, summary.owners)
        wal.by_rmgr = _by_rmgr(facts.by_rmgr)
    return wal


def _datums(summary: Summary) -> DatumContents:
    total = summary.total(DATUM_KINDS)
    methods = (Method.none, Method.pglz, Method.lz4)
    return DatumContents(
        searched=summary.searched_datums,
        count=round(total.units) if summary.searched_datums or total.units else None,
        by_method={m.name: _amounts(summary.total(DATUM_KINDS, m.name)) for m in methods},
        inferred=round(total.inferred),
        rebuilt=round(total.rebuilt),
        filtered=summary.datums_filtered,
        incomplete=summary.incomplete_datums,
    )


def describe_input(summary: Summary) -> Contents:
    largest = list(summary.by_origin(tuple(Kind)).items())[:_TOP_RELATIONS]
    return Contents(
        digest=summary.digest,
        wal=_wal(summary),
        datums=_datums(summary),
        slices=_amounts(summary.total((Kind.slice,))),
        estimated=summary.estimated,
        top_relations=[
            OriginAmounts(**origin._asdict(), **asdict(_amounts(totals)))
            for origin, totals in largest
        ],
        notes=summary.notes,
    )


def scan_result(summary: Summary) -> ScanResult:
    groups = [
        GroupAmounts(**group._asdict(), **asdict(_amounts(totals)))
        for group, totals in summary.groups.items()
    ]
    return ScanResult(**asdict(describe_input(summary)), groups=groups)


def capture_result(summary: Summary, units: int) -> CaptureResult:
    return CaptureResult(**asdict(scan_result(summary)), units=units)
