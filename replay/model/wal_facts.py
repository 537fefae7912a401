"""What is known of a stretch of WAL as a whole, beyond its page images."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from replay.errors import InputError
from replay.model.units import format_lsn

NO_RELATION = ""  # In `by_relation`, the records that have no block, such as commits.


class CommitSpan(NamedTuple):
    """From the first commit to the last, in WAL without a gap. Times are in microseconds."""

    first_lsn: int
    last_lsn: int
    first_time: int
    last_time: int


class Checkpoint(NamedTuple):
    lsn: int
    redo_lsn: int
    run: int = 0  # The number of gaps in the WAL before it.
    time: int = 0  # When it started, in seconds since 1970.
    shutdown: bool = False
    full_page_writes: bool = True


class Account(NamedTuple):
    """Bytes of records as pg_waldump counts them, without page headers or padding."""

    records: int = 0
    bytes: int = 0  # Page images included.
    image_bytes: int = 0

    def plus(self, other: "Account") -> "Account":
        return Account(
            self.records + other.records,
            self.bytes + other.bytes,
            self.image_bytes + other.image_bytes,
        )


Accounts = dict[str, Account]


def add_accounts(accounts: Accounts, more: Iterable[tuple[str, Account]]) -> None:
    for name, account in more:
        accounts[name] = accounts[name].plus(account) if name in accounts else account


def _joined_accounts(early: Accounts | None, late: Accounts | None) -> Accounts | None:
    if early is None or late is None:
        return None
    both = dict(early)
    add_accounts(both, late.items())
    return both


@dataclass
class WalFacts:
    """A field that is None is not known: a trace of format 1 lacks it, or it is a total of the
    records, which cannot be counted again for an LSN range of a trace.
    """

    major: int
    system_id: int
    segment_size: int
    records: int | None = 0
    record_bytes: int = 0
    first_lsn: int = 0
    last_lsn: int = 0
    span_bytes: int = 0  # Page headers and padding included; gaps and switch filler not.
    commits: list[CommitSpan] = field(default_factory=list)
    timelines: list[int] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)
    end: str = ""
    checkpoints: list[Checkpoint] | None = None
    packing: dict[str, int] = field(default_factory=dict)  # Bytes of WAL in packed files, by codec.
    by_relation: Accounts | None = None
    by_rmgr: Accounts | None = None

    def joined(self, other: "WalFacts") -> "WalFacts":
        early, late = sorted((self, other), key=lambda facts: facts.first_lsn)
        if (early.system_id, early.major) != (late.system_id, late.major):
            raise InputError("the inputs hold WAL of different clusters; give one at a time")
        if not early.first_lsn:  # An LSN range has left nothing of it.
            return late
        if late.first_lsn <= early.last_lsn:
            raise InputError(
                f"two inputs hold the WAL at {format_lsn(late.first_lsn)}, which would count twice"
            )
        gaps = [*early.gaps, f"between inputs, after {format_lsn(early.last_lsn)}"]
        both = replace(
            late,
            records=None,
            record_bytes=early.record_bytes + late.record_bytes,
            first_lsn=early.first_lsn,
            span_bytes=0,
            commits=[*early.commits, *late.commits],
            timelines=sorted({*early.timelines, *late.timelines}),
            gaps=[*gaps, *late.gaps],
            checkpoints=None,
            packing=dict(Counter(early.packing) + Counter(late.packing)),
            by_relation=_joined_accounts(early.by_relation, late.by_relation),
            by_rmgr=_joined_accounts(early.by_rmgr, late.by_rmgr),
        )
        if early.records is not None and late.records is not None:
            both.records = early.records + late.records
            both.span_bytes = early.span_bytes + late.span_bytes
        if early.checkpoints is not None and late.checkpoints is not None:
            later = [each._replace(run=each.run + len(gaps)) for each in late.checkpoints]
            both.checkpoints = [*early.checkpoints, *later]
        return both

    def within(self, start: int, end: int) -> "WalFacts":
        """What can still be said of an LSN range, once the records themselves are gone."""
        part = replace(
            self,
            records=None,
            record_bytes=0,
            span_bytes=0,
            commits=[],
            first_lsn=max(self.first_lsn, start),
            last_lsn=min(self.last_lsn, end - 1),
            by_relation=None,
            by_rmgr=None,
        )
        if part.first_lsn > part.last_lsn:
            part.first_lsn = part.last_lsn = 0
        if self.checkpoints is not None:
            part.checkpoints = [each for each in self.checkpoints if start <= each.lsn < end]
        return part
