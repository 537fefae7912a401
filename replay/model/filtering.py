"""Cut a summary down to a selection, and record what was left out."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from replay.model.selection import EVERYTHING, Selection
from replay.model.summary import Summary
from replay.model.units import Kind, Units


def in_lsn_range(batches: Iterable[Units], stored: Summary, lsns: Selection) -> Iterator[Units]:
    """Yield a trace's units in an LSN range, and then cut its summary down to match."""
    if not lsns.has_lsn_range:
        yield from batches
        return
    recounted = Summary()
    for units in map(lsns.apply, batches):
        recounted.add(units)
        yield units
    stored.groups = recounted.groups
    start, end = lsns.lsns
    if (facts := stored.wal) and not start <= facts.first_lsn <= facts.last_lsn < end:
        stored.wal = replace(
            facts,
            records=None,
            record_bytes=0,
            span_bytes=0,
            commits=[],
            first_lsn=max(facts.first_lsn, start),
            last_lsn=min(facts.last_lsn, end),
        )


def note_unknown_names(summary: Summary, selection: Selection) -> None:
    if not (selection.relations or selection.columns):
        return
    origins = summary.by_origin(tuple(Kind))
    for field_name, what in (("relations", "relation"), ("columns", "column")):
        known = [*dict.fromkeys(filter(None, (getattr(origin, what) for origin in origins)))]
        hint = f"the largest there are {', '.join(known[:3])}" if known else f"it names no {what}"
        for name in getattr(selection, field_name):
            if not any(map(replace(EVERYTHING, **{field_name: name}).keeps_origin, origins)):
                summary.notes.append(f"The input has no unit of the {what} {name}; {hint}.")


def keep_selected(summary: Summary, selection: Selection) -> None:
    for group in list(summary.groups):
        if selection.keeps(group.kind, group.method, group.origin):
            continue
        del summary.groups[group]
        if group.kind == Kind.page_image.name:
            summary.images_filtered = True
        elif not group.column or selection.keeps_origin(group.origin):
            summary.datums_filtered = True
        else:
            summary.columns_filtered = True
    left_out = (c for c in summary.columns if not selection.keeps_relation(c.relation))
    split = {tuple(parent) for column in left_out for parent in column.parents}
    summary.columns = [
        replace(column, parents=[p for p in column.parents if tuple(p) not in split])
        for column in summary.columns
    ]
    summary.tables = [t for t in summary.tables if selection.keeps_relation(t.relation)]
