"""Scale what was read up to what was counted."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from replay.model.blobs import Array
from replay.model.selection import Selection
from replay.model.summary import Group, Summary, Totals
from replay.model.units import Kind, Mark, Method, Origin, Units
from replay.sources.server.catalog import Table
from replay.sources.server.fetched import Fetched
from replay.sources.server.strata import column_of, unseen_raw_bytes


@dataclass
class ColumnTotals:
    """Of a column's large values."""

    stored_bytes: float = 0
    raw_bytes: float = 0
    unseen_raw_bytes: float = 0


@dataclass
class Weigher:
    summary: Summary
    selection: Selection
    tables: Mapping[int, Table]
    # By the table's oid and the column's number.
    columns: dict[tuple[int, int], ColumnTotals] = field(
        default_factory=lambda: defaultdict(ColumnTotals)
    )
    missed: Counter[str] = field(default_factory=Counter)  # Chosen values that could not be had.

    def _origin(self, code: int) -> Origin:
        oid, number = column_of(code)
        table = self.tables[oid]
        return Origin(table.relation, table.attributes[number - 1].name)

    def _add_totals(self, units: Units, stored_bytes: Array, raw_bytes: Array) -> None:
        rows = units.rows
        codes = (rows["origin"].astype(np.int64) * len(Kind) + rows["kind"]) * len(Method)
        _, firsts, places = np.unique(
            codes + rows["method"], return_index=True, return_inverse=True
        )
        rebuilt = np.where(rows["marks"] & Mark.rebuilt, rows["weight"], 0)
        amounts = (rows["weight"], stored_bytes, raw_bytes, rebuilt)
        sums = np.transpose([np.bincount(places, amount) for amount in amounts]).tolist()
        labels = rows[["origin", "kind", "method"]][firsts].tolist()
        for (origin, kind, method), (count, stored, raw, made) in zip(labels, sums, strict=True):
            group = Group(Kind(kind).name, Method(method).name, *units.origins[origin])
            self.summary.add_totals(group, Totals(count, stored, raw, rebuilt=made))

    def _record(self, strata: Array, missed: Array, raw_bytes: Array, unseen: Array) -> None:
        for index, (code, _, stored_bytes, _) in enumerate(strata.tolist()):
            totals = self.columns[column_of(code)]
            totals.stored_bytes += stored_bytes
            totals.raw_bytes += raw_bytes[index]
            totals.unseen_raw_bytes += unseen[index]
            if missed[index]:
                self.missed[self._origin(code).label] += int(missed[index])

    def weigh(self, strata: Array, chosen: Array, fetched: list[Fetched]) -> Iterator[Units]:
        """`strata` and `chosen` are those of the tables that `fetched` was read from."""
        places = [strata["code"].searchsorted(each.values["stratum"]) for each in fetched]
        read, stored, raw = np.zeros((3, len(strata)))
        for each, place in zip(fetched, places, strict=True):
            read += np.bincount(place, minlength=len(strata))
            stored += np.bincount(place, each.units.stored_sizes, len(strata))
            raw += np.bincount(place, each.units.raw_sizes, len(strata))
        # The server's own sums of sizes are known, so the sample is trusted only for the rest.
        stored_scale = strata["stored_bytes"] / np.maximum(stored, 1)
        raw_scale = np.where(
            strata["raw_bytes"], strata["raw_bytes"] / np.maximum(raw, 1), stored_scale
        )
        weights = strata["count"] / np.maximum(read, 1)
        asked = np.bincount(strata["code"].searchsorted(chosen["stratum"]), minlength=len(strata))
        unseen = unseen_raw_bytes(strata, read, raw * raw_scale)
        self._record(strata, asked - read, raw * raw_scale, unseen)
        self.summary.estimated |= bool((weights[read > 0] != 1).any())

        numbers: dict[Origin, int] = {}
        origins = map(self._origin, strata["code"].tolist())
        origin_of = np.array([numbers.setdefault(origin, len(numbers)) for origin in origins])
        kinds = [Kind[name] for name in self.selection.kinds or Kind.__members__]
        for each, place in zip(fetched, places, strict=True):
            kept = np.isin(each.units.rows["kind"], kinds)
            self.summary.datums_filtered |= not kept.all()
            units, own = replace(each.units.select(kept), origins=list(numbers)), place[kept]
            units.rows["origin"], units.rows["weight"] = origin_of[own], weights[own]
            if len(units):
                scaled_raw = units.raw_sizes * raw_scale[own]
                self._add_totals(units, units.stored_sizes * stored_scale[own], scaled_raw)
                yield units
