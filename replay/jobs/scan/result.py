"""What `scan` and `capture` report."""

from replay.model.summary import Summary, Totals
from replay.model.units import DATUM_KINDS, Kind, Method, format_lsn
from replay.results.untyped import Result
from replay.system.files import Json

_TOP_RELATIONS = 10
_IMAGES = (Kind.page_image,)


def _amounts(totals: Totals, count_name: str = "count") -> Json:
    return {
        count_name: round(totals.units),
        "stored_bytes": round(totals.stored_bytes),
        "raw_bytes": round(totals.raw_bytes),
    }


def _wal(summary: Summary) -> Json | None:
    facts = summary.wal
    if facts is None:
        return None
    images = summary.total(_IMAGES)
    return {
        "major": facts.major,
        "segment_size": facts.segment_size or None,
        "timelines": facts.timelines,
        "records": facts.records,
        "record_bytes": None if facts.records is None else facts.record_bytes,
        "first_lsn": format_lsn(facts.first_lsn) if facts.first_lsn else None,
        "last_lsn": format_lsn(facts.last_lsn) if facts.last_lsn else None,
        "images": round(images.units),
        "stored_image_bytes": round(images.stored_bytes),
        "raw_image_bytes": round(images.raw_bytes),
        "by_method": {m.name: _amounts(summary.total(_IMAGES, m.name), "images") for m in Method},
        "filtered": summary.images_filtered,
        "gaps": facts.gaps,
        "end": facts.end,
    }


def _datums(summary: Summary) -> Json:
    total = summary.total(DATUM_KINDS)
    methods = (Method.none, Method.pglz, Method.lz4)
    return {
        "searched": summary.searched_datums,
        "count": round(total.units) if summary.searched_datums or total.units else None,
        "by_method": {m.name: _amounts(summary.total(DATUM_KINDS, m.name)) for m in methods},
        "inferred": round(total.inferred),
        "rebuilt": round(total.rebuilt),
        "filtered": summary.datums_filtered,
        "incomplete": summary.incomplete_datums,
    }


def describe_input(summary: Summary) -> Json:
    origins = list(summary.by_origin(tuple(Kind)).items())
    return {
        "digest": summary.digest,
        "wal": _wal(summary),
        "datums": _datums(summary),
        "slices": _amounts(summary.total((Kind.slice,))),
        "estimated": summary.estimated,
        "top_relations": [
            origin._asdict() | _amounts(totals) for origin, totals in origins[:_TOP_RELATIONS]
        ],
        "notes": summary.notes,
    }


def scan_result(summary: Summary, name: str = "scan", **extra: object) -> Result:
    table = [group._asdict() | _amounts(totals) for group, totals in summary.groups.items()]
    return Result(name, describe_input(summary) | extra, table)
