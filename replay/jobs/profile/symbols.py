"""What names in a stack mean: a codec, the reason it was called, the kind of process."""

import re
from typing import NamedTuple

from replay.jobs.profile.stacks import KERNEL, Frame, Stack

DECOMPRESSION, COMPRESSION = "decompression", "compression"


class Codec(NamedTuple):
    name: str
    direction: str | None  # None where the name alone does not say.


_CODEC_SYMBOLS = {
    # Not pglz_decompress_datum and its like, which are the server's wrappers.
    "pglz": r"pglz_(?!\w*_datum|maximum|calls)|(classic|fast|turbo)_(de|en)code",
    "lz4": r"LZ4(HC|F)?_",
    "zstd": r"(ZSTD|HUF|FSE|HIST)(v\d+)?_",
    "snappy": r"snappy(::|_)",
}
_CODEC_PLACES = {
    "pglz": r"libpglz_|(classic|fast|turbo)_(de|en)code|decode_batch\.|match_copy\.",
    "lz4": r"liblz4",
    "zstd": r"libzstd",
    "snappy": r"libsnappy",
}
_BY_SYMBOL, _BY_PLACE = (
    re.compile("|".join(f"(?P<{codec}>{pattern})" for codec, pattern in patterns.items()))
    for patterns in (_CODEC_SYMBOLS, _CODEC_PLACES)
)
_DECODING = re.compile(
    r"(?i)decompress|uncompress|decode|match_copy|DCtx|detoast|RestoreBlockImage"
)
_ENCODING = re.compile(
    r"(?i)(?<!de)(?<!un)compress|encode|CCtx|find_match|hist_|XLogInsert|XLogRecordAssemble"
)
_COPYING = re.compile(r"_*mem(move|cpy|cmp|set)")
_WRAPPER = re.compile(r"(pglz|lz4)_(de)?compress_datum")

# The first that is in a stack is the cause.
CAUSES = {
    "planner statistics": r"get_attstatsslot|statext_\w+_(load|deserialize)",
    "page restore": r"RestoreBlockImage",
    "WAL insert": r"XLog(Insert|RecordAssemble|CompressBackupBlock)$",
    "TOAST compression": r"toast_compress_datum|toast_tuple_try_compression|\w+_compress_datum",
    "detoasting": r"(pg_)?detoast_|\w+_decompress_datum|heap_tuple_untoast",
    "the replay loop": r"loop\.run|kernel_call_kernel",
}
# Between the caller that wanted a value and the codec.
PLUMBING = re.compile(
    r"(pg_)?detoast_|\w+compress_datum|heap_tuple_untoast|__[Pp]yx|kernel_call_kernel"
)

PROCESS_KINDS = {
    "startup": r"StartupProcessMain|StartupXLOG|PerformWalRecovery",
    "autovacuum": r"(Start)?AutoVac(Worker|Launcher)(Main)?|do_autovacuum",
    "checkpointer": r"CheckpointerMain",
    "background writer": r"BackgroundWriterMain",
    "WAL writer": r"WalWriterMain",
    "WAL sender": r"exec_replication_command",
    "WAL receiver": r"WalReceiverMain",
    "archiver": r"PgArchiverMain",
    "parallel worker": r"ParallelWorkerMain",
    "I/O worker": r"IoWorkerMain",
    "background worker": r"StartBackgroundWorker|BackgroundWorkerMain",
    "backend": r"PostgresMain|BackendMain|PortalRun|pg_plan_query",
    "postmaster": r"PostmasterMain",
}
ROOTS = re.compile(
    r"main|_start|__libc_start_(call_)?main(_impl)?|start_thread|_*clone3?|PostmasterMain"
    r"|<module>|_bootstrap|_run_module_as_main|ret_from_fork"
)


def direction_of(name: str) -> str | None:
    if _DECODING.search(name):
        return DECOMPRESSION
    return COMPRESSION if _ENCODING.search(name) else None


def codec_of(frame: Frame) -> Codec | None:
    if frame.place == KERNEL:  # As for zswap or btrfs, which no setting of PostgreSQL changes.
        return None
    if frame.symbol.endswith("@plt") and not frame.place.startswith("lib"):
        return None
    found = _BY_SYMBOL.match(frame.symbol) or _BY_PLACE.match(frame.place)
    if found and not re.search(r"\.py\b", frame.place):
        return Codec(str(found.lastgroup), direction_of(frame.symbol) or direction_of(frame.place))
    return None


def is_idle(stack: Stack) -> bool:
    """A recording of the whole system by the clock has samples of idle cores too."""
    return (stack.process or stack.frames[0].symbol).partition("/")[0] == "swapper"


def is_inlined(frame: Frame) -> bool:
    return frame.place == "inlined" or re.search(r"\.(h|pxd):", frame.place) is not None


def lost_codec(caller: Frame, leaf: Frame) -> Codec | None:
    """Frame pointers skip memmove's caller, so it shows up right under the codec's wrapper."""
    wrapper = _WRAPPER.match(caller.symbol)
    if wrapper and (
        _COPYING.match(leaf.symbol) or (not leaf.symbol and leaf.place.startswith("libc."))
    ):
        return Codec(wrapper[1], DECOMPRESSION if wrapper[2] else COMPRESSION)
    return None


def could_hide_a_codec(leaf: Frame, server_has_names: bool) -> bool:
    """Whether an address without a name may be pglz. A server always exports its own."""
    if leaf.symbol or re.match(r"libc[.-]|ld-|libm[.-]|kernel|vdso|libpython", leaf.place):
        return False
    return not (server_has_names and leaf.place in ("postgres", "postmaster"))
