"""What works here."""

from replay.results import words
from replay.results.doctor import DoctorResult
from replay.results.document import Column, Document, Table


def document(result: DoctorResult) -> Document:
    checks = result.checks
    table = Table.of(
        "",
        Column("check", "check", [check.check for check in checks]),
        Column("state", "state", ["ok" if check.ok else "see remedy" for check in checks]),
        Column("detail", "finding or remedy", [check.detail for check in checks]),
    )
    answer = "Everything works."
    if failed := [check.check for check in checks if not check.ok]:
        answer = f"The table gives a remedy for {words.listed(failed, len(failed))}."
    return Document("This machine", f"{answer} No setting was changed.", [table])
