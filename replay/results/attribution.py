"""Which queries and tables the cost of TOAST in a server's profile belongs to."""

import msgspec

from replay.results.base import Interval, Positive

PLANNER_STATISTICS = "planner statistics"


class Repeats(msgspec.Struct, kw_only=True):
    """A column whose values one query reads whole more than once in an execution."""

    table: str | None  # None, like the column and its type, where that is not known.
    column: str | None
    type: str | None
    reads_a_value: Positive
    cpu_share: float  # Of the server's CPU: the query's reading, divided up by bytes.
    copy: str | None  # SQL for a decompressed copy that equals the value, if its type has any.


class QueryCost(msgspec.Struct, kw_only=True):
    """One top-level statement, with its nested statements and its parallel workers.

    Every share is a share of all the server's CPU time, and has a 95% interval. A share is None
    where the whole profile's share of that activity is unknown.
    """

    query_id: int  # As in pg_stat_statements and pg_stat_activity.
    query: str | None  # Normalised, and without any literal. None if the text is not known.
    cpu_share: float
    cpu_interval: Interval
    decompression_share: float | None
    decompression_interval: Interval
    fetching_share: float | None
    fetching_interval: Interval
    compression_share: float | None
    compression_interval: Interval
    detoastings: int  # Reads of compressed or out-of-line values, without planner statistics.
    repeated: float  # The part of those that repeat one in the same execution.
    tables: list[str]  # Where its values came from, largest first.
    repeats: list[Repeats] = []  # Costliest first.

    @property
    def toast_share(self) -> float:
        shares = self.decompression_share, self.fetching_share, self.compression_share
        return sum(share or 0.0 for share in shares)


class Reads(msgspec.Struct, kw_only=True):
    """Reads of compressed or out-of-line values during the whole profile.

    A value that is read twice counts twice. Bytes are uncompressed bytes unless they are called
    stored. Each read is whole, of a prefix, or a copy.
    """

    values: int = 0
    bytes: int = 0  # whole_bytes + prefix_bytes + copied_bytes
    whole_values: int = 0
    whole_bytes: int = 0
    prefix_values: int = 0
    prefix_bytes: int = 0  # From the start of each value to the end of the part that was wanted.
    prefix_full_bytes: int = 0  # The full size of the values of which a prefix was read.
    copied_values: int = 0  # Fetched without being decompressed, as by INSERT ... SELECT.
    copied_bytes: int = 0  # As stored.
    out_of_line_values: int = 0
    stored_bytes: int = 0  # The full stored size of all the values.
    repeated: float = 0.0  # The part of the reads that repeat one in the same execution.

    @property
    def mean_prefix_length(self) -> float | None:
        return self.prefix_bytes / self.prefix_values if self.prefix_values else None


class ColumnReads(Reads, kw_only=True):
    column: str | None  # None for the reads of this table whose column cannot be known.


class TableReads(Reads, kw_only=True):
    """Partitions count under the table at the root of their tree."""

    table: str  # schema.name, quoted as SQL needs it, or PLANNER_STATISTICS.
    database: str | None  # None for planner statistics, and where it has no known name.
    columns: list[ColumnReads]  # Largest first. They add up to the table.


class Attribution(msgspec.Struct, kw_only=True):
    """How the queries and tables were observed, and what could not be placed."""

    seconds: float  # The time that the counts of reads stand for.
    counted_part: float  # Reads were counted for this part of that time, and scaled up.
    outside_queries_share: float  # Of the server's CPU: background work, and logging in.
    unknown_query_share: float  # Of the server's CPU: statements whose id is not known.
    unplaced: Reads  # Values that came from no known table.
    probe_share: float  # Of the samples: those in the profiler's own work, which no share counts.
