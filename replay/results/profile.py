"""The result of `replay profile`."""

from typing import Annotated, ClassVar

from msgspec import UNSET, Meta, Struct, UnsetType

from replay.results.attribution import Attribution, QueryCost, TableReads
from replay.results.base import Count, Interval, Result
from replay.results.bench import Stages

DECOMPRESSION, COMPRESSION, FETCHING = "decompression", "compression", "fetching"

# A flame graph draws nothing narrower, as a share of its width, and nothing deeper.
NARROWEST_FRAME = 0.0005
DEEPEST_FRAME = 200

Samples = Annotated[int, Meta(gt=0)]
Stacks = Annotated[dict[str, Samples], Meta(min_length=1)]  # Folded.


class CodecShare(Struct):
    share: float  # Inclusive: with everything that the codec calls.
    interval: Interval
    self_share: float


class Share(Struct):
    """The part of all samples that one activity has. All is None where the samples cannot tell."""

    share: float | None
    interval: Interval | None
    self_share: float | None
    ceiling: float | None  # The speed-up if the activity were free.
    by_codec: dict[str, CodecShare]

    @property
    def is_lower_bound(self) -> bool:
        """So much is unseen that the true share may be well above this one."""
        return self.ceiling is None and self.share != 1


class Caller(Struct):
    direction: str
    codec: str
    cause: str
    caller: str
    share: float
    prefix: bool | None = None  # Whether only the start of a value was wanted. None in 0.1.0.


class FetchingCaller(Struct):
    cause: str
    caller: str
    share: float


class TopSymbol(Struct):
    symbol: str
    object: str
    self_share: float


class ProcessShare(Struct):
    process: str
    share: float  # Of all samples. The others are parts of this kind of process.
    decompression: float | None
    compression: float | None
    fetching: float | None = None


class Overview(Struct, kw_only=True):
    """As much of a profile as a flame graph shows. Other results embed these."""

    denominator: str
    samples: Count
    decompression: Share
    compression: Share
    stacks: Stacks
    codec_frames: dict[str, str]
    unseen_share: float
    fetching: Share | None = None
    workload: str = ""


class ProfileResult(Result, kw_only=True):
    kind: ClassVar[str] = "profile"
    in_memory: ClassVar[tuple[str, ...]] = ("folded",)

    subject: str  # replay, process, command or file.
    workload: str = ""  # What was profiled, in words.
    profiler: str
    unwinding: str | None
    samples: Samples
    denominator: str  # What the samples are samples of, in words.
    whole_stacks: float
    doubt: str | None
    unseen_share: float  # Samples that show no codec, and yet may belong to one.
    decompression: Share
    compression: Share
    fetching: Share | None = None  # Release 0.1.0 did not measure it.
    callers: list[Caller]
    fetching_callers: list[FetchingCaller] = []
    top_symbols: list[TopSymbol]
    by_process: list[ProcessShare]
    by_query: list[QueryCost] = []  # Most TOAST work first.
    by_table: list[TableReads] = []  # Most bytes first.
    attribution: Attribution | None = None  # None unless probes watched a server.
    notes: list[str]
    stages: Stages | UnsetType = UNSET
    digest: str | UnsetType = UNSET
    stacks: Stacks  # Cut where their frames get too narrow to draw.
    stacks_by_query: dict[str, Samples] = {}  # The same, with each query as a root.
    codec_frames: dict[str, str]  # The activity of each frame that a flame graph colours.
    folded: dict[str, int] = {}  # Every stack, in full.

    def main_table(self) -> list[TopSymbol]:
        return self.top_symbols

    def overview(self) -> Overview:
        return Overview(
            denominator=self.denominator,
            samples=self.samples,
            decompression=self.decompression,
            compression=self.compression,
            stacks=self.stacks,
            codec_frames=self.codec_frames,
            unseen_share=self.unseen_share,
            fetching=self.fetching,
            workload=self.workload,
        )
