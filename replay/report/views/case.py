"""A study, which lists its own tables and graphs."""

from replay.report import document as shown
from replay.report.document import Block, Chart, Column, Document, Point, Table
from replay.report.views import profile
from replay.system.files import Json

_FORMATS: dict[str, shown.Format] = {
    "figure": shown.figure,
    "figures": lambda interval: "-".join(map(shown.figure, interval)),
    "percent": shown.percent,
    "percents": shown.between(shown.percent),
    "plain": "{:g}".format,
    "ratios": shown.ratios,
    "seconds": shown.seconds,
    "seen": shown.seen,
    "size": shown.size,
    "times": shown.times,
}


def _block(block: Json, profiles: Json) -> Block:
    if "table" in block:
        columns = [
            Column(key, header, *map(_FORMATS.get, form)) for key, header, *form in block["columns"]
        ]
        return Table(block["table"], columns, block["rows"])
    if "chart" in block:
        return Chart(block["chart"], block["unit"], [Point(*point) for point in block["points"]])
    if "flame" not in block:
        return str(block["text"])
    if block["before"]:
        return profile.difference(
            profiles[block["before"]], profiles[block["profile"]], block["flame"]
        )
    return profile.flame(profiles[block["profile"]], block["flame"])


def document(case: Json) -> Document:
    blocks = [_block(block, case["profiles"]) for block in case["blocks"]]
    setting = f"Run at the {case['size']} size on PostgreSQL {' and '.join(case['postgres'])}."
    return Document(case["title"], case["answer"], blocks, [*case["notes"], setting])
