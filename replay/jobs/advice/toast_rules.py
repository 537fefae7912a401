"""Which compression to recommend for columns, and the SQL for it."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from replay.jobs.advice.recommendation import (
    TOLERATED_GROWTH,
    WORTH_LESS_CPU,
    change,
    cpu_change,
)
from replay.jobs.advice.toast import METHODS, NO_GAIN
from replay.model.units import Origin
from replay.results.advise_recommendation import Recommendation
from replay.system.files import Json

_WORTH_COMPRESSING = 0.75
_SLOWER = 1.05
_SMALLEST_COLUMN = 64 << 10
_STATISTICS = ("pg_statistic", "pg_statistic_ext_data")


def _is_worth_it(column: Json, rival: str, current_gains: bool) -> bool:
    now, other = (column["by_method"][method] for method in (column["current"], rival))
    growth = other["stored_bytes"] / now["stored_bytes"]
    reads = other["read_seconds"] / (now["read_seconds"] or float("nan"))
    if not current_gains:
        return bool(growth <= _WORTH_COMPRESSING)
    if rival == "pglz":
        return bool(growth <= _WORTH_COMPRESSING and reads <= _SLOWER)
    most_growth = TOLERATED_GROWTH if reads <= WORTH_LESS_CPU else 1
    return bool(reads <= _SLOWER and growth <= most_growth)


def _comparison(column: Json, base: str, rival: str) -> str:
    now, other = (column["by_method"][method] for method in (base, rival))
    stores = change(other["stored_bytes"], now["stored_bytes"])
    if column["depends_on_row"] and (ends := other["stored_bytes_interval"]):
        stores = f"between {' and '.join(change(end, now['stored_bytes']) for end in ends)}"
    return (
        f"against {base}, {rival} stores {stores}, with "
        f"{cpu_change(other['write_seconds'], now['write_seconds'])} to write and "
        f"{cpu_change(other['read_seconds'], now['read_seconds'])} to read"
    )


def _choose(column: Json, available: Sequence[str]) -> tuple[str, str]:
    """Stored values may be from before the setting, or from a session with its own."""
    method, reason = _best_method(column, available)
    setting, current = column["setting"], column["current"]
    if setting in (None, current):
        return method, reason
    if method not in (setting, "none"):
        reason = _comparison(column, setting, method)
    return method, f"{reason} (stored values have {current}; new ones get {setting})"


def _best_method(column: Json, available: Sequence[str]) -> tuple[str, str]:
    """The method to use, and why."""
    rows, current = column["by_method"], column["current"]
    size = {method: rows[method]["stored_bytes"] for method in METHODS}
    gains = [m for m in available if size["none"] - size[m] >= NO_GAIN * column["raw_bytes"]]
    if not gains:
        return "none", f"compression saves under {NO_GAIN:.0%} here, yet costs CPU on every write"
    rivals = [method for method in ("lz4", "pglz") if method in gains and method != current]
    if not rivals:
        return current, "no other method is available that compresses it"
    better = next((m for m in rivals if _is_worth_it(column, m, current in gains)), None)
    if not better and current not in gains:
        wasted = f"{current} saves under {NO_GAIN:.0%} for its CPU, and " * (current != "none")
        return "none", f"{wasted}{rivals[0]} would save under {1 - _WORTH_COMPRESSING:.0%}"
    return better or current, _comparison(column, current, better or rivals[0])


def _quoted(name: str) -> str:
    doubled = name.replace('"', '""')
    if name.isprintable():
        return f'"{doubled}"'
    spelled = (c if c.isprintable() and c != "\\" else f"\\+{ord(c):06X}" for c in doubled)
    return f'U&"{"".join(spelled)}"'


def _column_sql(column: Json, method: str) -> list[str]:
    table = f"{_quoted(column['schema'])}.{_quoted(column['table'])}"
    alter = f"ALTER TABLE ONLY {table} ALTER COLUMN {_quoted(column['column'])} SET"
    if method == "none":
        return [f"{alter} STORAGE EXTERNAL;"]
    storage = [f"{alter} STORAGE EXTENDED;"] * (column["setting"] == "none")
    return [*storage, f"{alter} COMPRESSION {method};"]


def combined(columns: Sequence[Json]) -> Json:
    def total(method: str, key: str) -> float:
        return float(sum(column["by_method"][method][key] for column in columns))

    keys = ("stored_bytes", "write_seconds", "read_seconds")
    raw_bytes = Counter[str]()
    for column in [c for c in columns if c["current"] != "none"] or columns:
        raw_bytes[column["current"]] += column["raw_bytes"]
    return {
        "raw_bytes": sum(column["raw_bytes"] for column in columns),
        "current": max(raw_bytes, key=raw_bytes.__getitem__, default="none"),
        "setting": next((column["setting"] for column in columns), None),
        "depends_on_row": False,
        "by_method": {method: {key: total(method, key) for key in keys} for method in METHODS},
    }


def statistics_columns(columns: Sequence[Json]) -> list[Json]:
    return [c for c in columns if c["schema"] == "pg_catalog" and c["table"] in _STATISTICS]


def _for_column(column: Json, available: Sequence[str]) -> Recommendation:
    method, reason = _choose(column, available)
    subject = Origin(column["relation"], column["column"]).label
    if method == column["setting"]:
        return Recommendation(subject, None, reason)
    return Recommendation(subject, method, reason, _column_sql(column, method))


def _for_default(
    subject: str, members: Sequence[Json], available: Sequence[str], staying: Sequence[Json] | None
) -> Recommendation | None:
    """`staying` are the columns that are best left as they are; None if not all were seen."""
    if not members or (all_ := combined(members))["raw_bytes"] < _SMALLEST_COLUMN:
        return None
    method, reason = _choose(all_, available)
    if method == (all_["setting"] or all_["current"]):
        return Recommendation(subject, None, reason)
    if "none" in (method, all_["current"]):
        reason += "; but only a column's STORAGE turns compression on or off"
        return Recommendation(subject, None, reason, decided=False)
    if staying is None:
        reason += "; but that takes a new default for all columns, so give the whole database"
        return Recommendation(subject, None, reason, decided=False)
    pinned = (column for column in staying if column["setting"] not in (method, "none"))
    sql = [line for column in pinned for line in _column_sql(column, column["setting"])]
    sql += [f"ALTER SYSTEM SET default_toast_compression = '{method}';", "SELECT pg_reload_conf();"]
    if statistics_columns(members):
        reason += (
            "; autovacuum analyzes under the server's default, so that has to change, also for "
            "columns without a method of their own"
        )
        sql += [f"SET default_toast_compression = '{method}';", "ANALYZE;"]
    return Recommendation(subject, method, reason, sql)


def _for_new_partitions(advised: Sequence[tuple[Json, Recommendation]]) -> Iterator[Recommendation]:
    """They take their settings from the parent, so a change to all partitions is made there too."""
    families = defaultdict(list)
    for column, advice in advised:
        for schema, table in column["parents"]:
            families[schema, table, column["column"]].append((column, advice.change_to))
    for (schema, table, name), members in families.items():
        (column, method), *others = members
        if method and all(other == method for _, other in others):
            sql = _column_sql(column | {"schema": schema, "table": table}, method)
            subject = f"new partitions of {schema}.{table}.{name}"
            yield Recommendation(subject, method, "as for the partitions that it has", sql)


def recommend(
    columns: Sequence[Json], major: int | None, *, are_all: bool = True
) -> Iterator[Recommendation]:
    available = next(filter(None, (column["server_methods"] for column in columns)), None)
    available = available or (["pglz"] if major and major < 14 else ["pglz", "lz4"])
    advised = [
        (column, _for_column(column, available))
        for column in columns
        if column["schema"] not in (None, "pg_catalog", "information_schema")
        and column["raw_bytes"] >= _SMALLEST_COLUMN
    ]
    yield from (advice for _, advice in advised)
    yield from _for_new_partitions(advised)
    staying = [column for column, advice in advised if not advice.change_to] if are_all else None
    unnamed = [column for column in columns if column["schema"] is None]
    for subject, members in (
        ("planner statistics", statistics_columns(columns)),
        ("default_toast_compression", unnamed),
    ):
        if advice := _for_default(subject, members, available, staying):
            yield advice
