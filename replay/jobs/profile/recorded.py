"""Read a profile that was recorded elsewhere, from a file or a pipe."""

import codecs
import contextlib
import functools
import io
import itertools
import os
import re
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path

from replay.errors import InputError
from replay.jobs.profile import formats, perf, perf_data
from replay.jobs.profile.result import profile_result
from replay.jobs.profile.stacks import Recording
from replay.results import saved
from replay.results.profile import ProfileResult
from replay.sources.packing.codecs import PLAIN, packing_of
from replay.sources.packing.source import Source
from replay.system import outputs
from replay.system.files import StrPath, scratch_folder

_BLOCK = 1 << 20
_STDIN = "-"
_SAVED_RESULT = re.compile(rb'\s*\{\s*"result"')


def _text(head: bytes, blocks: Iterable[bytes]) -> Iterator[str]:
    is_wide = head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    decoder = codecs.getincrementaldecoder("utf-16" if is_wide else "utf-8-sig")("backslashreplace")
    return map(io.IncrementalNewlineDecoder(decoder, translate=True).decode, blocks)


@contextlib.contextmanager
def _as_a_file(blocks: Iterable[bytes], on_disk: Path | None) -> Iterator[Path]:
    """The file that holds these blocks, or a copy where they come from a pipe or were unpacked."""
    if on_disk:
        yield on_disk
        return
    with scratch_folder() as folder:
        with (folder / "copy").open("wb") as copy:
            copy.writelines(blocks)
        yield folder / "copy"


def _recording(blocks: Iterator[bytes], label: str, on_disk: Path | None) -> Recording:
    head = next(blocks, b"")
    blocks = itertools.chain([head], blocks)
    if head.startswith(perf_data.MAGIC):
        with _as_a_file(blocks, on_disk) as data:
            return perf.read(data, label, formats.ALL_PROCESSES)
    return formats.any_text(_text(head, blocks), label)


def _maybe_packed(blocks: Iterator[bytes], label: str, on_disk: Path | None) -> Recording:
    head = next(blocks, b"")
    blocks = itertools.chain([head], blocks)
    packing = packing_of(head, os.path.basename(label))
    if packing == PLAIN:
        return _recording(blocks, label, on_disk)
    with _as_a_file(blocks, on_disk) as packed:
        return _recording(map(bytes, Source(packed, label, packing).blocks(_BLOCK)), label, None)


def _open(path: str, label: str) -> io.BufferedReader:
    try:
        return open(0, "rb", closefd=False) if path == _STDIN else open(path, "rb")
    except OSError as error:
        raise InputError(f"{label}: {error.strerror}") from error


def profile_file(path: StrPath) -> ProfileResult:
    """perf.data, `perf script` text, folded stacks, or what py-spy wrote; plain or compressed.

    `path` may be a pipe, and "-" is the standard input.
    """
    path = os.fsdecode(path)
    if not path:
        raise InputError("the name of the recording is empty")
    label = "the standard input" if path == _STDIN else path
    with _open(path, label) as file:
        outputs.note_input(file.fileno())
        is_file = path != _STDIN and stat.S_ISREG(os.fstat(file.fileno()).st_mode)
        blocks = iter(functools.partial(file.read, _BLOCK), b"")
        try:
            recording = _maybe_packed(blocks, label, Path(path).resolve() if is_file else None)
        except EOFError as error:
            raise InputError(f"{label}: the compressed file is cut short") from error
    return profile_result(recording, "file", os.path.basename(label))


def _is_saved_result(path: StrPath) -> bool:
    if not os.path.isfile(path):
        return os.path.isdir(path)
    with _open(os.path.abspath(path), str(path)) as file:
        return os.fspath(path).endswith(saved.FILE_NAME) or bool(_SAVED_RESULT.match(file.read(99)))


def saved_or_recorded(source: StrPath | ProfileResult) -> ProfileResult:
    """A profile's result, its folder, or any recording."""
    if isinstance(source, ProfileResult) or _is_saved_result(source):
        return saved.load(source, ProfileResult)
    return profile_file(source)
