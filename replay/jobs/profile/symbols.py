"""What names in a stack mean: a codec, the reason it was called, the kind of process."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from replay.jobs.profile.stacks import KERNEL, Frame, Stack
from replay.kernels.table import CODECS
from replay.results.profile import COMPRESSION, DECOMPRESSION


class Codec(NamedTuple):
    name: str
    direction: str | None  # None where the name alone does not say.


_BY_SYMBOL = re.compile("|".join(f"(?P<{name}>{each.symbols})" for name, each in CODECS.items()))
_BY_PLACE = re.compile("|".join(f"(?P<{name}>{each.places})" for name, each in CODECS.items()))
_DECODING = re.compile(
    r"(?i)decompress|uncompress|decode|match_copy|DCtx|detoast|RestoreBlockImage"
)
_ENCODING = re.compile(
    r"(?i)(?<!de)(?<!un)compress|encode|CCtx|find_match|hist_|XLogInsert|XLogRecordAssemble"
)
_WRAPPER = re.compile(r"(pglz|lz4)_(de)?compress_datum")
_MENTION = re.compile(
    r"(?i)(pglz|lz4f?|zstd|snappy)[\W_]+(de|un)?compress(?!\w*_datum)|pg_lzcompress"
    r"|\blib(lz4|zstd|snappy)\b|(^|[/<])post(gres|master)(>| \(deleted\))?$"
)
_CALLS_A_CODEC = re.compile(r"\w+compress_datum|detoast_attr|RestoreBlockImage|XLogCompressBackup")

# Of the causes that a stack has, the one listed first counts. The same goes for kinds of process.
CAUSES = {
    "planner statistics": r"get_attstatsslot|statext_\w+_(load|deserialize)",
    "page restore": r"RestoreBlockImage",
    "WAL insert": r"XLog(Insert|RecordAssemble|CompressBackupBlock)$",
    "TOAST compression": r"toast_compress_datum|toast_tuple_try_compression|\w+_compress_datum",
    "detoasting": r"(pg_)?detoast_|\w+_decompress_datum|heap_tuple_untoast|toast_fetch_datum"
    r"|heap_fetch_toast_slice",
    "the replay loop": r"loop\.run|kernel_call_kernel",
}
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
_LIBC_START = r"_+start|_+libc_start_(call_)?main(_impl)?|start_thread|_*clone3?|_+pthread_start"
_ROOT = rf"([_.]?main|{_LIBC_START}|[_.]?PostmasterMain|<module>|_bootstrap|_run_module_as_main"
_ROOT += r"|ret_from_fork(_asm)?)$"
_READS_CHUNKS = r"toast_fetch_datum|heap_fetch_toast_slice"
_DETOASTS = r"detoast_(external_)?attr|heap_tuple_(untoast|fetch)_attr"
_READS_PREFIX = r"\w*(attr|datum)_slice"
_OPENS_TABLE = r"(table|relation)_(open|close)$"
# These never run beneath the detoasting of a value, so a stack that reaches one hides no fetch.
_ABOVE_TOAST = r"Exec[A-Z]|standard_(Executor|planner)|\w+_planner$|make_one_rel|raw_parser"

# Between the caller that wanted a value and the codec or the chunks.
_PLUMBING = re.compile(
    rf"(pg_)?detoast_|\w+compress_datum|{_DETOASTS}|{_READS_CHUNKS}|table_relation_fetch_toast"
    r"|[Pp]yx|kernel_call_kernel"
)
_COPYING = re.compile(r"(GI_+|platform_)?(mem(move|cpy|cmp|set)|bcopy)")
_ALLOCATING = re.compile(r"palloc|pfree|AllocSet|MemoryContext")
_SYSTEM_CALL = re.compile(r"entry_SYSCALL|do_syscall|(x64|arm64)_sys_|el0t?_(64_)?svc|kthread")
_STARTS_A_PROGRAM = re.compile(_LIBC_START)
_LIBC = re.compile(r"libc[.-]|libsystem_|ld-musl")
_WITHOUT_CODECS = re.compile(
    r"libc[.-]|ld-|libm[.-]|kernel|vdso|libpython|libcrypto|libssl|libicu|libz\.|libxml"
    r"|libgnutls|libgcrypt|libkrb5|libgssapi|libldap|libp11-kit|libLLVM|libstdc\+\+"
)
SERVER_BINARIES = ("postgres", "postmaster")


class Meaning(NamedTuple):
    """What one frame says about the stacks that hold it."""

    codec: Codec | None
    cause: int  # An index into CAUSES, or their number for none.
    process_kind: int  # Likewise into PROCESS_KINDS.
    is_root: bool = False
    detoasts: bool = False
    reads_chunks: bool = False
    reads_prefix: bool = False
    opens_table: bool = False  # Or closes one.
    is_above_toast: bool = False


def _first_match(patterns: Iterable[str], name: str, ending: str = "") -> int:
    patterns = list(patterns)
    matching = (n for n, each in enumerate(patterns) if re.match(f"(?:{each}){ending}", name))
    return next(matching, len(patterns))


_MEANS_SOMETHING = re.compile(
    "|".join([*CAUSES.values(), *PROCESS_KINDS.values(), _DETOASTS, _OPENS_TABLE, _ABOVE_TOAST])
)
_IS_ROOT = re.compile(_ROOT)


def _bare(frame: Frame) -> str:
    """Some platforms put an underscore or a dot before each name."""
    return frame.symbol.lstrip("_.")


def direction_of(name: str) -> str | None:
    if _DECODING.search(name):
        return DECOMPRESSION
    return COMPRESSION if _ENCODING.search(name) else None


def _codec_of(frame: Frame) -> Codec | None:
    if frame.place == KERNEL:  # As for zswap or btrfs, which no setting of PostgreSQL changes.
        return None
    if frame.symbol.endswith("@plt") and not frame.place.startswith("lib"):
        return None
    found = _BY_SYMBOL.match(_bare(frame)) or _BY_PLACE.match(frame.place)
    if found and not re.search(r"\.py\b", frame.place):
        return Codec(str(found.lastgroup), direction_of(frame.symbol) or direction_of(frame.place))
    return None


def meaning_of(frame: Frame, libraries: Mapping[str, Codec]) -> Meaning | None:
    """None for most frames. `libraries` has those that hold nothing but one kernel."""
    name = _bare(frame)
    codec = libraries.get(frame.place) or _codec_of(frame)
    is_root = bool(_IS_ROOT.match(frame.symbol))
    if not (codec or is_root or _MEANS_SOMETHING.match(name)):
        return None
    process_kind = _first_match(PROCESS_KINDS.values(), name, "$")
    return Meaning(
        codec,
        _first_match(CAUSES.values(), name),
        process_kind,
        is_root,
        detoasts=bool(re.match(_DETOASTS, name)),
        reads_chunks=bool(re.match(_READS_CHUNKS, name)),
        reads_prefix=bool(re.match(_READS_PREFIX, name)),
        opens_table=bool(re.match(_OPENS_TABLE, name)),
        is_above_toast=process_kind < len(PROCESS_KINDS) or bool(re.match(_ABOVE_TOAST, name)),
    )


def is_idle(stack: Stack) -> bool:
    """A recording of the whole system by the clock has samples of idle cores too."""
    name = stack.process or stack.frames[0].symbol
    return name == "swapper" or name.startswith("swapper/")


def is_inlined(frame: Frame) -> bool:
    return frame.place == "inlined" or re.search(r"\.(h|pxd):", frame.place) is not None


def is_caller(frame: Frame) -> bool:
    """Whether a frame is worth naming as the one that wanted a value."""
    return bool(frame.symbol) and not _PLUMBING.match(_bare(frame))


def is_copying(frame: Frame) -> bool:
    """memmove and its like, which have no names in a libc without debug symbols."""
    if frame.place == KERNEL:
        return False
    return bool(_COPYING.match(_bare(frame)) if frame.symbol else _LIBC.match(frame.place))


def may_serve_a_codec(frame: Frame) -> bool:
    """Whether a codec may be what this frame works for, as a copy or a page fault may."""
    if frame.place == KERNEL:
        return not _SYSTEM_CALL.match(_bare(frame))
    return is_copying(frame) or frame.symbol.endswith("@plt")


def is_memory_work(frame: Frame) -> bool:
    return may_serve_a_codec(frame) or bool(_ALLOCATING.match(_bare(frame)))


def starts_a_program(frame: Frame) -> bool:
    return bool(_STARTS_A_PROGRAM.fullmatch(frame.symbol))


def wrapped_codec(frame: Frame) -> Codec | None:
    """The codec that this frame calls, if it is one of the server's wrappers."""
    if wrapper := _WRAPPER.match(_bare(frame)):
        return Codec(wrapper[1], DECOMPRESSION if wrapper[2] else COMPRESSION)
    return None


def wraps_decompression(frame: Frame) -> bool:
    return "_decompress_datum" in frame.symbol


def mentions_a_codec(frame: Frame) -> bool:
    """True for a codec's function, or a file that holds one, in a spelling that we cannot read."""
    return frame.place != KERNEL and bool(_MENTION.search(frame.symbol))


def calls_a_codec(frame: Frame) -> bool:
    return bool(_CALLS_A_CODEC.match(_bare(frame)))


def unloads_libraries(frame: Frame) -> bool:
    """Every backend runs the destructors of liblz4 and libzstd as it ends, and that is no codec."""
    return frame.symbol in ("_dl_fini", "_dl_call_fini")


def could_hide_a_codec(frame: Frame, server_has_names: bool) -> bool:
    """Whether an address without a name may be pglz. A server always exports its own."""
    if frame.symbol or _WITHOUT_CODECS.match(frame.place):
        return False
    return not (server_has_names and frame.place in SERVER_BINARIES)
