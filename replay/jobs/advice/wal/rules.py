"""The recommendation on `wal_compression`, and its words."""

from replay.jobs.advice.recommendation import change
from replay.jobs.advice.wal.choice import Option, archive_codec, choose, options_of
from replay.results import words
from replay.results.advise_recommendation import Recommendation
from replay.results.advise_wal import Goal, WalAdvice

SUBJECT = "wal_compression"

_GOALS: dict[Goal, str] = {
    "archive": "the smallest archive",
    "wal": "the least WAL and replication traffic",
    "cpu": "the least CPU in the codec",
}
_MANAGED = (
    "A managed service does not allow ALTER SYSTEM; set wal_compression in its parameter group or "
    "flags there. A role that may set it can also run ALTER DATABASE name SET wal_compression = "
    "'{value}', which reaches the new sessions of that database."
)


def _undecided(reason: str) -> Recommendation:
    return Recommendation(SUBJECT, None, reason, decided=False)


FILTERED = _undecided("A filter left out part of the WAL, and the setting applies to all of it.")


def _without_a_cycle(wal: WalAdvice) -> Recommendation:
    if wal.checkpoints is None:
        return _undecided(
            "This trace is from a release that did not record checkpoints, so it may hold less "
            "than a checkpoint cycle. Capture it again, or give the WAL files."
        )
    held = f"This WAL holds {words.counted(wal.checkpoints, 'checkpoint')}"
    problem = "but most of it lies outside whole cycles" if wal.cycles else "and no whole cycle"
    return _undecided(
        f"{held}, {problem} from one checkpoint to the next. Page images are frequent after a "
        "checkpoint and rare before the next, so a part of a cycle misleads. Give WAL that spans "
        "at least two checkpoints."
    )


def _cpu(option: Option) -> str:
    if not option.write_seconds:
        return "no CPU"
    if option.write_core_share:
        return f"{words.percent(option.write_core_share)} of one core"
    return f"{words.seconds(option.write_seconds)} of CPU"


def _effects(wal: WalAdvice, best: Option, now: Option) -> list[tuple[bool, str]]:
    """For WAL, archive and CPU: whether it gets better, and a sentence."""
    traffic = f"The server writes and replicates {change(best.wal_bytes, now.wal_bytes)} WAL"
    if best.wal_bytes_per_day and now.wal_bytes_per_day:
        traffic += (
            f" ({words.size(best.wal_bytes_per_day)} a day in place of "
            f"{words.size(now.wal_bytes_per_day)})"
        )
    effects = [(best.wal_bytes <= now.wal_bytes, f"{traffic}.")]
    if best.archive_bytes and now.archive_bytes:
        archive = (
            f"An archive compressed with {archive_codec(wal)} takes "
            f"{change(best.archive_bytes, now.archive_bytes)} space."
        )
        effects.append((best.archive_bytes <= now.archive_bytes, archive))
    cpu = f"Compressing page images takes {_cpu(best)}"
    cpu += f" in place of {_cpu(now)}" if now.write_seconds else ""
    alone = " (the codec's time alone)." if best.write_seconds else "."
    return [*effects, (best.write_seconds <= now.write_seconds, cpu + alone)]


def _trade(wal: WalAdvice, options: dict[str, Option], now: Option, chosen: Option) -> list[str]:
    """What each goal would choose in place of `chosen`, and at what price."""
    said = []
    for goal, aim in _GOALS.items():
        if goal == "archive" and not wal.archive_bytes:
            continue
        best = choose(wal, options, now, goal)
        if best is chosen:
            continue
        prices = [f"{change(best.wal_bytes, chosen.wal_bytes)} WAL"]
        if best.archive_bytes and chosen.archive_bytes:
            archive = change(best.archive_bytes, chosen.archive_bytes)
            prices.append(f"{archive} {archive_codec(wal)} archive")
        prices.append(f"{_cpu(best)} to compress")
        said.append(
            f"For {aim} (--goal {goal}), choose {best.setting}: against {chosen.setting}, it means "
            f"{words.listed(prices)}."
        )
    return said


def _basis(wal: WalAdvice, goal: Goal | None, chosen: Option) -> str:
    if goal:
        said = f"For {_GOALS[goal]}, {chosen.setting} is best or within 2% of it."
        if goal == "archive" and wal.packing != archive_codec(wal):
            said += f" This takes the archive to be compressed with {archive_codec(wal)}."
        return said
    if wal.packing:
        return (
            f"These files are compressed with {wal.packing}, and compressed page images can "
            "compress worse. Of the settings that do not make such an archive grow, "
            f"{chosen.setting} is the best trade between replication traffic and CPU."
        )
    traded = "archive, replication traffic" if wal.archive_bytes else "replication traffic"
    return (
        f"Of the settings of PostgreSQL {wal.major}, {chosen.setting} is the best trade between "
        f"{traded} and CPU."
    )


def _risk(wal: WalAdvice, best: Option) -> str:
    said = ["It applies to new WAL after a reload, and can be undone in the same way."]
    if best.setting in ("lz4", "zstd"):
        said.append(f"The server and every standby must be built with {best.setting}.")
    if not wal.archive_bytes and best.setting != "off":
        said.append("If your archive is compressed, it may grow; this input cannot say.")
    return " ".join(said)


def _change(wal: WalAdvice, best: Option, now: Option, basis: list[str]) -> Recommendation:
    value = "on" if best.setting == "pglz" and wal.major < 15 else best.setting
    effects = _effects(wal, best, now)
    return Recommendation(
        SUBJECT,
        best.setting,
        " ".join([*basis, _MANAGED.format(value=value)]),
        sql=[f"ALTER SYSTEM SET wal_compression = '{value}';", "SELECT pg_reload_conf();"],
        action=(
            f"Change wal_compression from {now.setting} to {value} (on a managed service, in its "
            "parameter group)."
        ),
        benefit=" ".join(sentence for is_better, sentence in effects if is_better),
        cost=" ".join(sentence for is_better, sentence in effects if not is_better),
        risk=_risk(wal, best),
    )


def recommend(
    wal: WalAdvice, goal: Goal | None = None, on_server: str | None = None
) -> Recommendation:
    """`on_server` is the setting of today, which may be newer than the WAL."""
    if wal.settings and not wal.current:
        return FILTERED
    if not wal.covers_cycle:
        return _without_a_cycle(wal)
    if not wal.current:
        return Recommendation(SUBJECT, None, "This WAL has no page images to compress.")
    if not wal.archive_bytes and (goal == "archive" or (wal.packing and not goal)):
        why = "" if goal else f"This WAL was compressed with {wal.packing}, as in an archive. "
        return _undecided(
            f"{why}Compressed page images can make a compressed archive grow, and its sizes are "
            f"not known. {wal.archive_withheld}"
        )
    options = options_of(wal)
    now = options.get(on_server or "", options[wal.current])
    best = choose(wal, options, now, goal)
    basis = [_basis(wal, goal, best), *_trade(wal, options, now, best)]
    if now.setting != wal.current:
        basis.append(f"The WAL was written under {wal.current}, and the server has {now.setting}.")
    if best is now:
        return Recommendation(SUBJECT, None, " ".join([f"Keep {now.setting}.", *basis]))
    return _change(wal, best, now, basis)
