"""From a recording to the result of a profile."""

from collections import Counter, defaultdict
from collections.abc import Mapping

from replay.errors import InputError
from replay.jobs.profile import folding
from replay.jobs.profile.analysis import Analysis
from replay.jobs.profile.share import Shares
from replay.jobs.profile.stacks import Frame, Recording
from replay.jobs.profile.symbols import Codec, is_idle
from replay.results.profile import (
    COMPRESSION,
    DECOMPRESSION,
    FETCHING,
    Caller,
    FetchingCaller,
    ProcessShare,
    ProfileResult,
    Share,
    TopSymbol,
)

_TOP_SYMBOLS = 15


def _callers(shares: Shares) -> list[Caller]:
    """Rows of all activities, largest first. Fetching has no codec."""
    weights: Counter[tuple[str, str, str, str, bool]] = Counter()
    for each, weight in shares.weights.items():
        if each.activity:
            prefix = each.reads_prefix and each.activity == DECOMPRESSION
            weights[each.activity, each.codec, each.cause, each.caller, prefix] += weight
    return [
        Caller(activity, codec, cause, caller, weight / shares.total, prefix)
        for (activity, codec, cause, caller, prefix), weight in weights.most_common()
    ]


def _top_symbols(recording: Recording, total: int) -> list[TopSymbol]:
    by_frame: defaultdict[Frame, int] = defaultdict(int)
    for stack, weight in recording.weights.items():
        by_frame[stack.frames[-1]] += weight
    by_name: Counter[tuple[str, str]] = Counter()
    for frame, weight in by_frame.items():
        by_name[frame.symbol or "[unknown]", frame.place] += weight
    return [TopSymbol(*name, weight / total) for name, weight in by_name.most_common(_TOP_SYMBOLS)]


def _by_process(analysis: Analysis, total: int, found: Mapping[str, Share]) -> list[ProcessShare]:
    kinds: defaultdict[str, Counter[str | None]] = defaultdict(Counter)
    for stack, weight in analysis.recording.weights.items():
        kinds[analysis.process_kind(stack)][analysis.finding(stack).activity] += weight

    def part(weights: Counter[str | None], activity: str) -> float | None:
        return None if found[activity].share is None else weights[activity] / weights.total()

    rows = [
        ProcessShare(
            kind,
            weights.total() / total,
            decompression=part(weights, DECOMPRESSION),
            compression=part(weights, COMPRESSION),
            fetching=part(weights, FETCHING),
        )
        for kind, weights in kinds.items()
    ]
    return sorted(rows, key=lambda row: -row.share)


def _notes(recording: Recording, shares: Shares) -> list[str]:
    notes = list(recording.notes)
    if shares.doubt:
        notes.append(f"A share may be too low or unknown, because {shares.doubt}.")
    if shares.whole < 0.5:
        remedy = (
            "The others are deeper than the copy of the stack that perf takes, or perf could not "
            "unwind them."
            if "dwarf" in (recording.unwinding or "")
            else "Record with `perf record --call-graph dwarf` to get whole stacks."
        )
        notes.append(
            f"Only {shares.whole:.0%} of the stacks are whole, so callers may be missing. {remedy}"
        )
    return notes


def profile_result(
    recording: Recording, subject: str, workload: str = "", libraries: Mapping[str, Codec] = {}
) -> ProfileResult:
    """`workload` completes "Profile of". `libraries` are those that hold only one kernel."""
    if idle := recording.drop(is_idle):
        recording.notes.append(f"Idle cores are left out; they had {idle:.0%} of the samples.")
    if not recording.samples or not recording.weights:
        raise InputError(
            "the recording has no samples, so no share can be given; was anything running?"
        )
    analysis = Analysis(recording, libraries)
    shares = Shares(analysis)
    found = {name: shares.in_activity(name) for name in (DECOMPRESSION, COMPRESSION, FETCHING)}
    callers = _callers(shares)
    folded, marked_frames = folding.fold(analysis)
    return ProfileResult(
        subject=subject,
        workload=workload,
        profiler=recording.profiler,
        unwinding=recording.unwinding,
        samples=recording.samples,
        denominator=recording.denominator,
        whole_stacks=shares.whole,
        doubt=shares.doubt,
        unseen_share=shares.unseen,
        decompression=found[DECOMPRESSION],
        compression=found[COMPRESSION],
        fetching=found[FETCHING],
        callers=[row for row in callers if row.codec],
        fetching_callers=[
            FetchingCaller(row.cause, row.caller, row.share) for row in callers if not row.codec
        ],
        top_symbols=_top_symbols(recording, shares.total),
        by_process=_by_process(analysis, shares.total, found),
        notes=_notes(recording, shares),
        stacks=folding.visible(folded),
        codec_frames=marked_frames,
        folded=folded,
    )
