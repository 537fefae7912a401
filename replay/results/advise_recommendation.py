"""One recommendation of `advise`."""

from collections.abc import Sequence

import msgspec


class Recommendation(msgspec.Struct, frozen=True):
    """Every text is one or more whole sentences. The last four are empty without a change."""

    subject: str
    change_to: str | None
    reason: str
    sql: Sequence[str] = ()
    decided: bool = True  # False where the input cannot say whether a change is worth making.
    action: str = ""
    benefit: str = ""
    cost: str = ""
    risk: str = ""
