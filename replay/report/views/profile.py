"""The shares of decompression, fetching and compression in a profile."""

from replay.report.views import attribution
from replay.results.document import Block, Column, Document, Flame, Table
from replay.results.profile import (
    COMPRESSION,
    DECOMPRESSION,
    FETCHING,
    Caller,
    Overview,
    ProfileResult,
    Share,
)
from replay.results.words import percent, percents, times

_SHOWN_CALLERS = 8
_SHOWN_PROCESSES = 15


def share_words(found: Share) -> str:
    if found.share is None or found.interval is None:
        return "unknown"
    if not found.share:
        return f"in no sample (under {percent(max(found.interval[1], 0.001))})"
    return f"at least {percent(found.share)}" if found.is_lower_bound else percent(found.share)


def _workload(profile: Overview | ProfileResult) -> str:
    return profile.workload or profile.denominator


def flame(profile: Overview | ProfileResult, title: str = "") -> Flame:
    totals = [f"Decompression (blue) {share_words(profile.decompression)}"]
    if profile.fetching:
        totals.append(f"fetching TOAST chunks (green) {share_words(profile.fetching)}")
    totals.append(f"compression (violet) {share_words(profile.compression)}")
    subtitle = f"{'; '.join(totals)}. From {profile.samples:,} samples."
    title = title or f"Profile of {_workload(profile)}"
    return Flame(title, subtitle, profile.stacks, profile.codec_frames)


def flame_by_query(profile: ProfileResult) -> Flame:
    by_process = flame(profile)
    title = f"{by_process.title}, by query"
    return Flame(title, by_process.subtitle, profile.stacks_by_query, profile.codec_frames)


def difference(
    before: Overview | ProfileResult, after: Overview | ProfileResult, title: str = ""
) -> Flame:
    subtitle = (
        f"Decompression was {share_words(before.decompression)} before, and is "
        f"{share_words(after.decompression)} after. "
    )
    if before.fetching and after.fetching and (before.fetching.share or after.fetching.share):
        subtitle += (
            f"Fetching was {share_words(before.fetching)}, and is {share_words(after.fetching)}. "
        )
    subtitle += "A red frame's share grew and a blue one's shrank. A width is the mean of the two."
    title = title or f"Before: {_workload(before)}. After: {_workload(after)}"
    return Flame(title, subtitle, after.stacks, {}, before.stacks)


def _about_decompression(profile: ProfileResult) -> str:
    found, whole = profile.decompression, profile.denominator
    if found.share is None or found.interval is None:
        return f"The share of decompression in {whole} is unknown, because {profile.doubt}."
    if not found.share:
        return (
            f"Decompression is {share_words(found)} of {whole}, from {profile.samples:,} samples."
        )
    return (
        f"Decompression is {share_words(found)} of {whole} "
        f"(95% interval {percents(found.interval)})."
    )


def _about_the_rest(profile: ProfileResult) -> list[str]:
    sentences = []
    for name, found in (
        ("Fetching TOAST chunks", profile.fetching),
        ("Compression", profile.compression),
    ):
        if found and found.share and found.interval:
            sentences.append(f"{name} is {share_words(found)} ({percents(found.interval)}).")
    if profile.fetching and profile.fetching.share is None and not profile.doubt:
        sentences.append("Too many stacks are broken to tell the share of fetching TOAST chunks.")
    return sentences


def _about_the_ceiling(profile: ProfileResult) -> list[str]:
    decompression, fetching = profile.decompression, profile.fetching
    if decompression.share is None or decompression.ceiling is None:
        return []
    if not (fetching and fetching.share):
        if not decompression.share:
            return []
        ceiling = times(decompression.ceiling)
        return [f"If decompression were free, this would run at most {ceiling} as fast."]
    rest = 1 - decompression.share - fetching.share
    if fetching.is_lower_bound or rest < 1e-6:
        return []
    return [
        f"If fetching and decompression were both free, this would run at most {times(1 / rest)} "
        f"as fast; decompression alone can give {times(decompression.ceiling)}."
    ]


def _answer(profile: ProfileResult) -> str:
    sentences = [
        _about_decompression(profile),
        *_about_the_rest(profile),
        *_about_the_ceiling(profile),
        *attribution.headline(profile),
    ]
    if profile.doubt and profile.decompression.share is not None:
        sentences.append(f"But {profile.doubt}.")
    return " ".join(sentences)


def _activities(profile: ProfileResult) -> list[Block]:
    rows: list[tuple[str, str | None, float, list[float] | None, float | None]] = [
        (activity, codec, found.share, found.interval, found.self_share)
        for activity, share in (
            (DECOMPRESSION, profile.decompression),
            (COMPRESSION, profile.compression),
        )
        for codec, found in share.by_codec.items()
    ]
    if (fetching := profile.fetching) and fetching.share:
        rows.append((FETCHING, None, fetching.share, fetching.interval, fetching.self_share))
    if not rows:
        return []
    activities, codecs, shares, intervals, self_shares = zip(*rows, strict=True)
    fetchers = (Caller(FETCHING, "", r.cause, r.caller, r.share) for r in profile.fetching_callers)
    callers = sorted([*profile.callers, *fetchers], key=lambda row: -row.share)[:_SHOWN_CALLERS]
    return [
        Table.of(
            "Shares of all samples",
            Column("direction", "activity", activities),
            Column("codec", "codec", codecs),
            Column("share", "inclusive", shares, "percent"),
            Column("interval", "95% interval", intervals, "percents"),
            Column("self_share", "self", self_shares, "percent"),
        ),
        "An inclusive share counts all that the code calls, such as memmove. "
        "A self share counts only its own instructions.",
        Table.of(
            "Who asked for it",
            Column("direction", "activity", [row.direction for row in callers]),
            Column("codec", "codec", [row.codec or None for row in callers]),
            Column("cause", "cause", [row.cause for row in callers]),
            Column("caller", "caller", [row.caller for row in callers]),
            Column("share", "inclusive", [row.share for row in callers], "percent"),
        ),
    ]


def _processes(profile: ProfileResult) -> Table:
    rows = profile.by_process[:_SHOWN_PROCESSES]
    return Table.of(
        "By kind of process",
        Column("process", "process", [row.process for row in rows]),
        Column("share", "of all samples", [row.share for row in rows], "percent"),
        Column(DECOMPRESSION, "decompression in it", [row.decompression for row in rows], "seen"),
        Column(FETCHING, "fetching in it", [row.fetching for row in rows], "seen"),
        Column(COMPRESSION, "compression in it", [row.compression for row in rows], "seen"),
    )


def _top_symbols(profile: ProfileResult) -> Table:
    rows = profile.top_symbols
    return Table.of(
        "Top symbols",
        Column("self_share", "self", [row.self_share for row in rows], "percent"),
        Column("object", "object", [row.object for row in rows]),
        Column("symbol", "symbol", [row.symbol for row in rows]),
    )


def document(profile: ProfileResult) -> Document:
    unwinding = f", unwinding {profile.unwinding}" if profile.unwinding else ""
    blocks: list[Block] = [
        f"There are {profile.samples:,} samples ({profile.profiler}{unwinding}), and "
        f"{percent(profile.whole_stacks)} of their stacks are whole.",
        *attribution.blocks(profile),
        *_activities(profile),
    ]
    if len(profile.by_process) > 1:
        blocks.append(_processes(profile))
    blocks += [_top_symbols(profile), flame(profile)]
    if profile.stacks_by_query:
        blocks.append(flame_by_query(profile))
    if profile.stages:
        timed = percent(profile.stages.decompression_share)
        blocks.append(f"By the replay's own timers, decompression is {timed}.")
    title = f"Profile of {profile.workload}" if profile.workload else "Profile"
    return Document(title, _answer(profile), blocks, profile.notes)
