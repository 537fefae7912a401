"""A study, which lists its own tables and graphs."""

import msgspec

from replay.report.document import Block, Chart, Document, Point, Table
from replay.report.views import profile
from replay.results.document import Heading
from replay.results.profile import Overview
from replay.system.files import Json


def _block(block: Json, profiles: Json) -> Block:
    if "table" in block:
        columns = [Heading(key, header, *form) for key, header, *form in block["columns"]]
        return Table(block["table"], columns, block["rows"])
    if "chart" in block:
        return Chart(block["chart"], block["unit"], [Point(*point) for point in block["points"]])
    if "flame" not in block:
        return str(block["text"])
    profiles = msgspec.convert(profiles, dict[str, Overview])
    if block["before"]:
        return profile.difference(
            profiles[block["before"]], profiles[block["profile"]], block["flame"]
        )
    return profile.flame(profiles[block["profile"]], block["flame"])


def document(case: Json) -> Document:
    blocks = [_block(block, case["profiles"]) for block in case["blocks"]]
    setting = f"Run at the {case['size']} size on PostgreSQL {' and '.join(case['postgres'])}."
    return Document(case["title"], case["answer"], blocks, [*case["notes"], setting])
