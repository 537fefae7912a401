"""The end-to-end change that a profile's shares and the kernels' ratios imply."""

from collections.abc import Sequence

from replay.errors import InputError
from replay.jobs.advice.toast_rules import combined, statistics_columns
from replay.jobs.advice.wal.predict import SETTINGS
from replay.jobs.profile.share import wilson
from replay.system.files import Json

_WAL_CAUSES = ("page restore", "WAL insert")
_DATUM_CAUSES = ("planner statistics", "detoasting", "TOAST compression")
_AS_IN_A_SERVER = ("postgres", "pglz-hacked", "lz4", "zstd")

_Seconds = dict[str, dict[str, float]]  # By codec and direction.


def amdahl(share: float, time_ratio: float) -> float:
    """The speed-up of a whole, when `share` of it takes `time_ratio` times as long."""
    return 1 / max(1 - share + share * time_ratio, 1e-3)


def _wal_seconds(wal: Json | None) -> _Seconds:
    return {
        SETTINGS[row["setting"]]: {
            "compression": row["write_seconds"],
            "decompression": row["restore_seconds"],
        }
        for row in (wal["settings"] if wal else [])
    }


def _datum_seconds(columns: Sequence[Json]) -> _Seconds:
    return {
        method: {"compression": row["write_seconds"], "decompression": row["read_seconds"]}
        for method, row in (combined(columns)["by_method"] if columns else {}).items()
    }


def check_profile(profile: Json) -> None:
    kernel = profile["stages"]["kernel"] if profile["subject"] == "replay" else "postgres"
    if kernel not in _AS_IN_A_SERVER:
        raise InputError(
            f"the profile is of a replay through {kernel}, which no server runs, so nothing can "
            "be projected from it"
        )


def project(profile: Json, wal: Json | None, columns: Sequence[Json]) -> Json:
    images, datums = _wal_seconds(wal), _datum_seconds(columns)
    by_cause = dict.fromkeys(_WAL_CAUSES, images) | dict.fromkeys(_DATUM_CAUSES, datums)
    by_cause["planner statistics"] = _datum_seconds(statistics_columns(columns)) or datums
    rows, unmatched = [], 0.0
    for codec in SETTINGS.values():
        share = time = unmatched = 0.0
        for caller in profile["callers"]:
            seconds = by_cause.get(caller["cause"], images or datums)
            before = seconds.get(caller["codec"], {}).get(caller["direction"])
            if not before:
                unmatched += caller["share"]
            elif codec in seconds and codec != caller["codec"]:
                share += caller["share"]
                time += caller["share"] * seconds[codec][caller["direction"]] / before
        if share:
            ends = (amdahl(end, time / share) for end in wilson(min(share, 1), profile["samples"]))
            row = {"codec": codec, "share": share, "time_ratio": time / share}
            rows.append(
                row | {"speedup": amdahl(share, time / share), "speedup_interval": sorted(ends)}
            )
    return {
        "label": "projection",
        "denominator": profile["denominator"],
        "doubt": profile["doubt"],
        "unmatched_share": unmatched,
        "rows": rows,
    }
