"""Which `wal_compression` to recommend."""

from replay.jobs.advice.recommendation import (
    TOLERATED_GROWTH,
    WORTH_LESS_CPU,
    change,
    cpu_change,
    withheld,
)
from replay.results.advise_recommendation import Recommendation
from replay.system.files import Json

_WORTH_SAVING = 0.95
_WORTH_THE_DEARER_CODEC = 0.85
_CHEAP_CORE_SHARE = 0.05


def _best_wal_setting(rows: dict[str, Json], now: Json) -> Json:
    paying = [
        r for r in rows.values() if r["wal_bytes"] <= _WORTH_SAVING * rows["off"]["wal_bytes"]
    ]
    if not paying:
        return rows["off"]
    cheapest = min(paying, key=lambda row: row["write_seconds"] + row["restore_seconds"])
    smallest = min(paying, key=lambda row: row["wal_bytes"])
    share = smallest["write_core_share"]
    affordable = (
        smallest["write_seconds"] <= now["write_seconds"] or (share or 1) <= _CHEAP_CORE_SHARE
    )
    much_smaller = smallest["wal_bytes"] <= _WORTH_THE_DEARER_CODEC * cheapest["wal_bytes"]
    return smallest if affordable and much_smaller else cheapest


def recommend(wal: Json) -> Recommendation:
    if not wal["settings"]:
        return Recommendation("wal_compression", None, "this input has no page images to compress")
    if not wal["current"]:
        return withheld("wal_compression", "of the WAL")
    has_choice = wal["major"] >= 15
    rows = {
        r["setting"]: r for r in wal["settings"] if has_choice or r["setting"] in ("off", "pglz")
    }
    now = rows[wal["current"]]
    best = _best_wal_setting(rows, now)
    if best is now:
        reason = (
            f"no setting of PostgreSQL {wal['major']} gives a better trade than {now['setting']}"
        )
        return Recommendation("wal_compression", None, reason)
    reason = (
        f"against {now['setting']}, {best['setting']} writes "
        f"{change(best['wal_bytes'], now['wal_bytes'])} "
        f"WAL, with {cpu_change(best['write_seconds'], now['write_seconds'])} to write images and "
        f"{cpu_change(best['restore_seconds'], now['restore_seconds'])} to restore them"
    )
    if best["write_core_share"]:
        reason += f" (writing would take {best['write_core_share']:.2%} of one core)"
    growth = best["wal_bytes"] / now["wal_bytes"]
    saves_cpu = best["write_seconds"] <= WORTH_LESS_CPU * now["write_seconds"]
    if growth > _WORTH_SAVING and not (saves_cpu and growth <= TOLERATED_GROWTH):
        return Recommendation("wal_compression", None, reason)
    value = "on" if best["setting"] == "pglz" and not has_choice else best["setting"]
    statements = [f"ALTER SYSTEM SET wal_compression = '{value}';", "SELECT pg_reload_conf();"]
    return Recommendation("wal_compression", best["setting"], reason, statements)
