"""One recommendation of `advise`."""

from collections.abc import Sequence

import msgspec

# Other sessions queue behind an ALTER TABLE that waits for its lock, so it gives up soon.
LOCK_TIMEOUT = "SET lock_timeout = '3s';"


class Recommendation(msgspec.Struct, frozen=True):
    """Every text is one or more whole sentences."""

    subject: str
    change_to: str | None
    reason: str
    sql: Sequence[str] = ()
    decided: bool = True  # False where the input cannot say whether a change is worth making.
    # For the summary of a change. The benefit and cost for a column are in its table's row.
    action: str = ""
    benefit: str = ""
    cost: str = ""
    risk: str = ""
    table: str | None = None  # If the subject is a column.
