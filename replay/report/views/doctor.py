"""What works here."""

from replay.report.document import Column, Document, Table
from replay.system.files import Json


def document(result: Json) -> Document:
    rows = [row | {"state": "ok" if row["ok"] else "see remedy"} for row in result["checks"]]
    columns = [
        Column("check", "check"),
        Column("state", "state"),
        Column("detail", "finding or remedy"),
    ]
    failed = [row["check"] for row in rows if not row["ok"]]
    answer = f"To look at: {', '.join(failed)}." if failed else "Everything works."
    return Document("This machine", f"{answer} No setting was changed.", [Table("", columns, rows)])
