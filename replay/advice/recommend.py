"""From predictions to a recommendation. docs/advice.md gives these rules in words."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from replay.advice.toast import METHODS, NO_GAIN
from replay.files import Json
from replay.units import Origin

_WORTH_SAVING = 0.95
_WORTH_THE_DEARER_CODEC = 0.85
_CHEAP_CORE_SHARE = 0.05
_WORTH_LESS_CPU = 0.8
_TOLERATED_GROWTH = 1.25
_WORTH_COMPRESSING = 0.75
_SLOWER = 1.05
_SMALLEST_COLUMN = 64 << 10
_STATISTICS = ("pg_statistic", "pg_statistic_ext_data")


class Recommendation(NamedTuple):
    subject: str
    change_to: str | None
    reason: str
    sql: Sequence[str] = ()


def _change(new: float, old: float, more: str = "more", less: str = "less") -> str:
    return f"{abs(new / old - 1):.0%} {more if new > old else less}"


def _cpu(new: float, old: float) -> str:
    if not new or not old:
        return "no CPU" if not new else "more CPU"
    return f"{max(new, old) / min(new, old):.1f}x {'more' if new > old else 'less'} CPU"


def _wal_size(row: Json) -> float:
    return float(row["wal_bytes"] or row["image_bytes"])


def _best_wal_setting(rows: dict[str, Json], now: Json) -> Json:
    paying = [r for r in rows.values() if _wal_size(r) <= _WORTH_SAVING * _wal_size(rows["off"])]
    if not paying:
        return rows["off"]
    cheapest = min(paying, key=lambda row: row["write_seconds"] + row["restore_seconds"])
    smallest = min(paying, key=_wal_size)
    share = smallest["write_core_share"]
    affordable = (
        smallest["write_seconds"] <= now["write_seconds"] or (share or 1) <= _CHEAP_CORE_SHARE
    )
    much_smaller = _wal_size(smallest) <= _WORTH_THE_DEARER_CODEC * _wal_size(cheapest)
    return smallest if affordable and much_smaller else cheapest


def for_wal(wal: Json) -> Recommendation:
    if not wal["settings"]:
        return Recommendation("wal_compression", None, "this input has no page images to compress")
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
        f"{_change(_wal_size(best), _wal_size(now))} "
        f"WAL, with {_cpu(best['write_seconds'], now['write_seconds'])} to write images and "
        f"{_cpu(best['restore_seconds'], now['restore_seconds'])} to restore them"
    )
    if best["write_core_share"]:
        reason += f" (writing would take {best['write_core_share']:.2%} of one core)"
    growth = _wal_size(best) / _wal_size(now)
    saves_cpu = best["write_seconds"] <= _WORTH_LESS_CPU * now["write_seconds"]
    if growth > _WORTH_SAVING and not (saves_cpu and growth <= _TOLERATED_GROWTH):
        return Recommendation("wal_compression", None, reason)
    value = "on" if best["setting"] == "pglz" and not has_choice else best["setting"]
    statements = [f"ALTER SYSTEM SET wal_compression = '{value}';", "SELECT pg_reload_conf();"]
    return Recommendation("wal_compression", best["setting"], reason, statements)


def _best_method(column: Json, available: Sequence[str]) -> tuple[str, str]:
    """The method to use, and how the one that was weighed against today's compares."""
    rows, current = column["by_method"], column["current"]
    size = {method: rows[method]["stored_bytes"] for method in METHODS}
    gains = [m for m in available if size["none"] - size[m] >= NO_GAIN * column["raw_bytes"]]
    if not gains:
        return "none", f"compression saves under {NO_GAIN:.0%} here, yet costs CPU on every write"
    rival = "lz4" if "lz4" in gains and current != "lz4" else "pglz"
    if rival == current or rival not in gains:
        return current, "no other method is available that compresses it"
    now, other = rows[current], rows[rival]
    reason = (
        f"against {current}, {rival} stores {_change(size[rival], size[current])}, with "
        f"{_cpu(other['write_seconds'], now['write_seconds'])} to write and "
        f"{_cpu(other['read_seconds'], now['read_seconds'])} to read"
    )
    much_smaller = size[rival] <= _WORTH_COMPRESSING * size[current]
    reads = other["read_seconds"] / (now["read_seconds"] or float("nan"))
    if current not in gains or rival == "pglz":
        worth_it = much_smaller and not reads > _SLOWER
    else:
        growth = size[rival] / size[current]
        worth_it = reads <= _SLOWER and growth <= (
            _TOLERATED_GROWTH if reads <= _WORTH_LESS_CPU else 1
        )
    return rival if worth_it else current if current in gains else "none", reason


def _quoted(name: str) -> str:
    doubled = name.replace('"', '""')
    if name.isprintable():
        return f'"{doubled}"'
    spelled = (c if c.isprintable() and c != "\\" else f"\\+{ord(c):06X}" for c in doubled)
    return f'U&"{"".join(spelled)}"'


def _column_sql(column: Json, method: str) -> list[str]:
    table = f"{_quoted(column['schema'])}.{_quoted(column['table'])}"
    alter = f"ALTER TABLE {table} ALTER COLUMN {_quoted(column['column'])} SET"
    if method == "none":
        return [f"{alter} STORAGE EXTERNAL;"]
    storage = [f"{alter} STORAGE EXTENDED;"] * (column["current"] == "none")
    return [*storage, f"{alter} COMPRESSION {method};"]


def combined(columns: Sequence[Json]) -> Json:
    def total(method: str, key: str) -> float:
        return float(sum(column["by_method"][method][key] for column in columns))

    keys = ("stored_bytes", "write_seconds", "read_seconds")
    compressed = [c for c in columns if c["current"] != "none"] or columns
    return {
        "raw_bytes": sum(column["raw_bytes"] for column in columns),
        "current": max(compressed, key=lambda column: column["raw_bytes"])["current"],
        "by_method": {method: {key: total(method, key) for key in keys} for method in METHODS},
    }


def statistics_columns(columns: Sequence[Json]) -> list[Json]:
    return [c for c in columns if c["schema"] == "pg_catalog" and c["table"] in _STATISTICS]


def for_columns(columns: Sequence[Json], major: int | None) -> Iterator[Recommendation]:
    available = next(filter(None, (column["server_methods"] for column in columns)), None)
    available = available or (["pglz"] if major and major < 14 else ["pglz", "lz4"])
    own = [c for c in columns if c["schema"] not in (None, "pg_catalog", "information_schema")]
    for column in own:
        if column["raw_bytes"] >= _SMALLEST_COLUMN:
            method, reason = _best_method(column, available)
            subject = Origin(column["relation"], column["column"]).label
            if method == column["current"]:
                yield Recommendation(subject, None, reason)
            else:
                yield Recommendation(subject, method, reason, _column_sql(column, method))
    by_default = (
        (
            "planner statistics",
            statistics_columns(columns),
            "SET default_toast_compression = '{}';",
            "ANALYZE;",
        ),
        (
            "default_toast_compression",
            [column for column in columns if column["schema"] is None],
            "ALTER SYSTEM SET default_toast_compression = '{}';",
            "SELECT pg_reload_conf();",
        ),
    )
    for subject, members, setting, then in by_default:
        if members and (all_ := combined(members))["raw_bytes"] >= _SMALLEST_COLUMN:
            method, reason = _best_method(all_, available)
            if method == all_["current"] or "none" in (method, all_["current"]):
                yield Recommendation(subject, None, reason)  # No default turns compression off.
            else:
                yield Recommendation(subject, method, reason, [setting.format(method), then])
