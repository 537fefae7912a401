"""Cut a summary down to a selection, and record what was left out."""

from collections.abc import Mapping
from dataclasses import replace

from replay.model.names import Owner
from replay.model.selection import NO_COLUMN, Selection, spellings_with_parents
from replay.model.summary import Summary
from replay.model.units import Kind


def _note_unknown(summary: Summary, noun: str, name: str, largest: list[str]) -> None:
    hint = f"the largest there are {', '.join(largest[:3])}" if largest else f"it names no {noun}"
    summary.notes.append(f"The input has no unit of the {noun} {name}; {hint}.")


def note_unknown_names(summary: Summary, selection: Selection, owners: Mapping[str, Owner]) -> None:
    if not (selection.relations or selection.columns):
        return
    origins = summary.by_origin(tuple(Kind))
    relations = list(dict.fromkeys(origin.relation for origin in origins))
    columns = list(dict.fromkeys(origin.column for origin in origins if origin.column))
    known: set[str] = set()
    for relation in {*relations, *owners}:
        known |= spellings_with_parents(relation, owners.get(relation))
    for name in selection.relations:
        if name not in known and not (owners and name.lower() in known):
            _note_unknown(summary, "relation", name, relations)
    for name in selection.columns:
        if name not in (*columns, NO_COLUMN):
            _note_unknown(summary, "column", name, columns)


def note_units_without_lsn(summary: Summary, selection: Selection) -> None:
    if selection.has_lsn_range and (not summary.wal or any(g.column for g in summary.groups)):
        summary.notes.append(
            "The LSN range applies only to WAL. Values from a server or from files have no LSN, "
            "so all of them were kept."
        )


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
    if summary.wal and summary.wal.by_relation and selection.relations:
        accounts = summary.wal.by_relation.items()
        kept = {name: account for name, account in accounts if selection.keeps_relation(name)}
        summary.wal = replace(summary.wal, by_relation=kept)
    left_out = (c for c in summary.columns if not selection.keeps_relation(c.relation))
    split = {tuple(parent) for column in left_out for parent in column.parents}
    summary.columns = [
        replace(column, parents=[p for p in column.parents if tuple(p) not in split])
        for column in summary.columns
    ]
    summary.tables = [t for t in summary.tables if selection.keeps_relation(t.relation)]
