"""The share of decompression in a profile."""

from replay.report.document import (
    Block,
    Column,
    Document,
    Flame,
    Table,
    between,
    percent,
    seen,
    times,
)
from replay.system.files import Json

_WAYS = ("decompression", "compression")
_SHOWN_CALLERS = 8


def share_words(profile: Json, way: str = "decompression") -> str:
    found = profile[way]
    if found["share"] is None:
        return "unknown"
    if not found["share"]:
        return f"in no sample (under {percent(max(found['interval'][1], 0.001))})"
    return "at least " * bool(profile["unseen_share"]) + percent(found["share"])


def flame(profile: Json, title: str = "") -> Flame:
    totals = (
        f"Decompression (blue) {share_words(profile)}; compression (violet) "
        f"{share_words(profile, 'compression')}; {profile['samples']:,} samples"
    )
    title = title or profile["denominator"][:1].upper() + profile["denominator"][1:]
    return Flame(title, totals, profile["stacks"], profile["codec_frames"])


def difference(before: Json, after: Json, title: str = "Difference of two profiles") -> Flame:
    subtitle = (
        f"Decompression {share_words(before)} before, "
        f"{share_words(after)} after. Red grew and blue shrank, as a share; "
        "a width is the mean of both."
    )
    return Flame(title, subtitle, after["stacks"], {}, before["stacks"])


def _answer(profile: Json) -> str:
    found, of = profile["decompression"], profile["denominator"]
    if found["share"] is None:
        return f"The share of decompression in {of} is unknown: {profile['doubt']}."
    if not found["share"]:
        return (
            f"Decompression is {share_words(profile)} of {of}, from {profile['samples']:,} samples."
        )
    doubt = f" But {profile['doubt']}." if profile["doubt"] else ""
    ceiling = (
        found["ceiling"]
        and f" Were it free, this would run at most {times(found['ceiling'])} as fast."
    )
    return (
        f"Decompression is {share_words(profile)} of {of} (95% interval "
        f"{between(percent)(found['interval'])}; {percent(found['self_share'])} "
        f"self).{ceiling or ''}{doubt}"
    )


def document(profile: Json) -> Document:
    unwinding = f", unwinding {profile['unwinding']}" if profile["unwinding"] else ""
    blocks: list[Block] = [
        f"{profile['samples']:,} samples ({profile['profiler']}{unwinding}) of "
        f"{profile['denominator']}; {percent(profile['whole_stacks'])} of the stacks are whole."
    ]
    shares = [
        {"direction": way, "codec": codec} | found
        for way in _WAYS
        for codec, found in profile[way]["by_codec"].items()
    ]
    names = [Column("direction", "direction"), Column("codec", "codec")]
    inclusive, own = Column("share", "inclusive", percent), Column("self_share", "self", percent)
    if shares:
        interval = Column("interval", "95% interval", between(percent))
        blocks.append(Table("In codecs", [*names, inclusive, interval, own], shares))
        columns = [*names, Column("cause", "cause"), Column("caller", "caller"), inclusive]
        blocks.append(Table("Called for", columns, profile["callers"][:_SHOWN_CALLERS]))
    if len(profile["by_process"]) > 1:
        columns = [Column("process", "process"), Column("share", "of all samples", percent)]
        columns += [Column(way, f"{way} in it", seen) for way in _WAYS]
        blocks.append(Table("By kind of process", columns, profile["by_process"][:15]))
    columns = [own, Column("object", "object"), Column("symbol", "symbol")]
    blocks += [Table("Top symbols", columns, profile["top_symbols"]), flame(profile)]
    if stages := profile.get("stages"):
        blocks.append(f"The replay's own timers say {percent(stages['decompression_share'])}.")
    return Document("Profile", _answer(profile), blocks, profile["notes"])
