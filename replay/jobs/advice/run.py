"""Advice for an input."""

import msgspec
import numpy as np

from replay.errors import InputError
from replay.jobs.advice import costs, projection, toast, toast_rules
from replay.jobs.advice.recommendation import withheld
from replay.jobs.advice.wal import run as wal
from replay.jobs.scan.result import describe_input
from replay.kernels.table import library_versions
from replay.model.sampling import Sampler
from replay.model.units import DATUM_KINDS, Kind, Origin, Units
from replay.results import saved
from replay.results.profile import ProfileResult
from replay.results.untyped import Result
from replay.system.files import Json, StrPath
from replay.system.progress import Progress, silent
from replay.trace.reading import Paths, Reading, open_input
from replay.trace.trace import Trace

_BUDGET = 256 << 20


def _table(for_wal: Json | None, columns: list[Json]) -> list[Json]:
    rows = [{"subject": "WAL"} | row for row in (for_wal["settings"] if for_wal else [])]
    for column in columns:
        subject = Origin(column["relation"], column["column"]).label
        rows += [{"subject": subject, "setting": m} | row for m, row in column["by_method"].items()]
    return rows


def advise(
    source: Paths | Trace,
    *,
    reading: Reading | None = None,
    profile: StrPath | ProfileResult | None = None,
    sample_bytes: int | None = None,
    seed: int = 0,
    pg: StrPath | None = None,
    progress: Progress = silent,
) -> Result:
    """What each setting would store and cost. `profile` adds the projected end-to-end change."""
    measured = None if profile is None else saved.load(profile, ProfileResult).to_json()
    if measured:
        projection.check_profile(measured)
    progress("reading", None)
    sampler = Sampler(sample_bytes or _BUDGET, seed, by_column=True)
    with open_input(source, reading or Reading()) as stream:
        for batch in stream.batches():
            if (batch.rows["kind"] == Kind.slice).any():
                raise InputError("no setting applies to raw slices; use `replay bench` for them")
            sampler.add(batch)
    units, summary = sampler.finish(), stream.summary
    images = units.select(units.rows["kind"] == Kind.page_image)
    datums = Units.join([units.select(np.isin(units.rows["kind"], DATUM_KINDS))])
    if not len(datums) and not summary.wal:
        raise InputError(" ".join(["the input holds no WAL and no large value.", *summary.notes]))
    if not len(units) and (summary.images_filtered or summary.datums_filtered):
        raise InputError(" ".join(["the filters leave no unit.", *summary.notes]))
    notes: list[str] = []
    columns, recommendations = [], []
    image_costs: costs.Costs = {}
    if len(images):
        names = ["pglz", "lz4", "zstd", "lz4hc", *["snappy"] * ("snappy" in library_versions())]
        image_costs = costs.server_costs(images, names, pg, notes)
    advised, recommendation = wal.advise(images, summary, image_costs, progress=progress)
    for_wal = msgspec.to_builtins(advised)
    if recommendation:
        recommendations.append(recommendation)
    if len(datums):
        timed = costs.ServerTimer(pg, notes)(datums, datums.rows["origin"], ["pglz", "lz4"])
        rates = dict(zip(datums.origins, timed, strict=True))
        progress("compressing values", None)
        columns = toast.predict(datums, summary, rates)
        if summary.datums_filtered:
            recommendations.append(withheld("column compression", "values"))
        else:
            major = summary.wal.major if summary.wal else None
            recommendations += toast_rules.recommend(
                columns, major, are_all=not summary.columns_filtered
            )
    if units.is_sample:
        notes.append(f"Predictions are from a sample (seed {seed}) of {len(units):,} units.")
    if sampled := [column.relation for column in summary.columns if column.from_blocks]:
        notes.append(
            f"Only some blocks of {', '.join(dict.fromkeys(sampled))} were counted, which the "
            "intervals leave out; capture with a larger --budget to count them all."
        )
    fields = {
        "digest": summary.digest,
        "input": describe_input(summary),
        "wal": for_wal,
        "columns": columns,
        "projection": measured and projection.project(measured, for_wal, columns),
        "recommendations": [msgspec.to_builtins(each) for each in recommendations],
        "notes": notes,
    }
    return Result("advise", fields, _table(for_wal, columns))
