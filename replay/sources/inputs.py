"""Sort the paths that a user gives into WAL, relation files and traces, by their content."""

import bisect
import contextlib
import os
import re
import stat
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from replay.errors import InputError
from replay.model.units import PAGE_SIZE, format_lsn
from replay.sources import relation, wal_pieces, wal_plan
from replay.sources.streams import Source
from replay.sources.wal_pieces import Header, Piece
from replay.system import outputs
from replay.system.files import StrPath, scratch_folder

_DEEPEST_PACKING = 4
_BLOCK = 1 << 20
_HISTORY = re.compile(r"([0-9a-f]{8})\.history(\.(gz|bz2|xz|lz4|zstd?))?", re.IGNORECASE)
_COMPANION = re.compile(
    r"[0-9a-f]{8,24}\..*(backup|done|ready|summary|error|ok)(\.\w+)?"
    r"|\d+_(fsm|vm|init)(\.\w+)*|archive\.info(\.copy)?|xlog\.db|\._.*",
    re.IGNORECASE,
)
_ENCRYPTED = (
    b"Salted__",
    b"-----BEGIN PGP",
    b"age-encryption",
    b"\x85\x01",
    b"\x85\x02",
    b"\x8c\x0d",
)


@dataclass(frozen=True)
class File:
    source: Source
    folder: str
    name: str
    named_by_user: bool


def _printable(path: StrPath) -> str:
    return os.fsencode(path).decode(errors="backslashreplace")


def list_files(paths: Sequence[StrPath]) -> Iterator[File]:
    """Each file once, however many paths lead to it."""
    seen = set()
    stack = [(Path(path), True) for path in reversed(paths)]
    while stack:
        path, named_by_user = stack.pop()
        label = _printable(path)
        try:
            status = path.stat()
            if (status.st_dev, status.st_ino) in seen:
                continue
            seen.add((status.st_dev, status.st_ino))
            if stat.S_ISDIR(status.st_mode):
                # Only root may read lost+found, which a pg_wal on its own volume has.
                inside = (inner for inner in path.iterdir() if inner.name != "lost+found")
                stack += [(inner, False) for inner in sorted(inside, reverse=True)]
            elif stat.S_ISREG(status.st_mode):
                outputs.note_input(path)
                full = path.absolute()
                folder, name = map(_printable, (full.parent.name, full.name))
                yield File(Source(full, label), folder, name, named_by_user)
            elif named_by_user:
                raise InputError(f"{label}: not a file or a folder; save a pipe to a file first")
        except OSError as error:
            raise InputError(f"{label}: {error.strerror}") from error


def _is_tar(head: bytes) -> bool:
    return head[257:262] == b"ustar"


def _is_trace(head: bytes) -> bool:
    return head.startswith(b"ARROW1")


@dataclass
class Inputs:
    wal: wal_plan.WalPlan | None = None
    relations: list[relation.RelationFile] = field(default_factory=list)
    traces: list[Source] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


class _Sorter:
    def __init__(self, cleanup: contextlib.ExitStack) -> None:
        self._cleanup = cleanup
        self._spool: Path | None = None
        self._spooled = 0
        self.inputs = Inputs()
        self.pieces: list[Piece] = []
        self.histories: dict[int, Source] = {}
        self.unwritten: dict[File, str] = {}
        self.passed_over: list[str] = []

    def _spool_path(self) -> Path:
        if self._spool is None:
            self._spool = self._cleanup.enter_context(scratch_folder())
        self._spooled += 1
        return self._spool / str(self._spooled)

    @staticmethod
    def _unpack(blocks: Iterable[bytes | memoryview], path: Path, label: str) -> None:
        try:
            with path.open("wb") as copy:
                copy.writelines(blocks)
        except OSError as error:
            raise InputError(
                f"{label}: cannot be unpacked into {path.parent.parent}: {error.strerror}; "
                "set TMPDIR to a folder with more room"
            ) from error

    @contextlib.contextmanager
    def _noting_a_cut(self, source: Source) -> Iterator[None]:
        try:
            yield
        except EOFError:
            self.inputs.notes.append(f"{source.label} is cut short; what it holds was read.")

    def _add_members(self, file: File, depth: int) -> None:
        members = []
        with self._noting_a_cut(file.source):
            for name, blocks in file.source.members():
                inner = Path(name)
                source = Source(self._spool_path(), f"{file.source.label}:{name}")
                members.append(File(source, inner.parent.name, inner.name, False))
                with self._noting_a_cut(source):
                    self._unpack(blocks, source.path, source.label)
        for member in sorted(members, key=lambda member: member.source.label):
            self.add(member, depth + 1)

    def _add_unpacked(self, file: File, depth: int, limit: int | None = None) -> None:
        copy = Source(self._spool_path(), file.source.label)
        with self._noting_a_cut(copy):
            self._unpack(file.source.blocks(_BLOCK, 0, limit), copy.path, copy.label)
        self.add(replace(file, source=copy), depth + 1)

    def _add_wal(self, file: File, header: Header, depth: int) -> None:
        source = file.source
        name = wal_pieces.parse_name(file.name) if header.segment_size else None
        named_lsn = name.lsn(header.segment_size) if name else 0
        if name:
            wal_pieces.check_against_name(source, header, name)
        if header.lsn < named_lsn:
            self.unwritten[file] = (
                f"recycled: its WAL, from {format_lsn(header.lsn)}, is older than its name says"
            )
        elif name and header.lsn == named_lsn and source.packed:
            self.pieces.append(Piece(source, 0, header.segment_size, header, name.timeline))
        elif source.packed:
            self._add_unpacked(file, depth)
        else:
            first, *others = wal_pieces.pieces_of(source, header)
            timeline = name.timeline if name and header.lsn == named_lsn else 0
            self.pieces += [replace(first, timeline=timeline), *others]

    def _add_blank(self, file: File, depth: int) -> None:
        """A file that is empty or opens with a page of zeros."""
        source = file.source
        if relation.is_named_so(file.name):
            with contextlib.suppress(EOFError):
                pages = map(bytes, source.blocks(PAGE_SIZE))
                first = next((page for page in pages if any(page)), b"")
                if first and relation.page_type(first, source.label) != "other":
                    self.inputs.relations.append(relation.describe(source, file.folder, file.name))
        elif source.packed:
            self._add_unpacked(file, depth, wal_pieces.LARGEST_SEGMENT)
        elif page := wal_pieces.first_wal_page(source, 0, wal_pieces.LARGEST_SEGMENT):
            raise InputError(
                f"{source.label}: damaged at its start: zeros, with valid WAL after them at LSN "
                f"{format_lsn(page.lsn)}"
            )
        elif wal_pieces.parse_name(file.name) or file.named_by_user:
            size = source.path.stat().st_size
            self.unwritten[file] = "zeroed" if size else "empty"

    def _refuse(self, file: File, head: bytes) -> None:
        encrypted = head.startswith(_ENCRYPTED)
        named_as_ours = wal_pieces.parse_name(file.name) or (
            relation.is_named_so(file.name)
            and not file.folder.startswith(("pg_", "members", "offsets"))
        )
        if not (encrypted or file.named_by_user or named_as_ours):
            self.passed_over.append(file.source.label)
        elif encrypted:
            raise InputError(f"{file.source.label}: is encrypted; decrypt it with your backup tool")
        else:
            raise InputError(
                f"{file.source.label}: unknown content at byte 0: not WAL, a heap file or a trace, "
                "plain or as gz, bz2, xz, lz4, zst or tar. It may be encrypted or damaged. "
                "To replay it as a raw payload, give --slice 8k"
            )

    def _add_if_known(self, file: File, head: bytes, depth: int) -> bool:
        source = file.source
        if page_type := relation.page_type(head, source.label):
            if page_type == "heap":
                self.inputs.relations.append(relation.describe(source, file.folder, file.name))
            elif not relation.is_named_so(file.name) or file.named_by_user:
                self.passed_over.append(f"{source.label} (an index or a sequence)")
        elif header := wal_pieces.parse_header(head, source.label):
            self._add_wal(file, header, depth)
        elif _is_tar(head):
            self._add_members(file, depth)
        elif _is_trace(head) and source.packed:
            self._add_unpacked(file, depth)
        elif _is_trace(head):
            self.inputs.traces.append(source)
        elif not any(head[:64]) and (head or not source.packed):
            self._add_blank(file, depth)
        else:
            return False
        return True

    def add(self, file: File, depth: int = 0) -> None:
        packed = replace(file.source, packed=True)
        if depth > _DEEPEST_PACKING:
            raise InputError(f"{packed.label}: packed more than {_DEEPEST_PACKING} levels deep")
        head = file.source.read(0, PAGE_SIZE)
        if history := _HISTORY.fullmatch(file.name):
            is_text = head.isascii() and b"\0" not in head
            self.histories[int(history[1], 16)] = file.source if is_text else packed
        elif _COMPANION.fullmatch(file.name) and not wal_pieces.parse_header(head, packed.label):
            return
        elif not self._add_if_known(file, head, depth):
            inner = packed.read(0, PAGE_SIZE)
            if not inner:
                self.unwritten[file] = "compressed, and empty or cut short"
            elif inner == head or not self._add_if_known(
                replace(file, source=packed), inner, depth
            ):
                self._refuse(file, inner)


def _check_unwritten(unwritten: dict[File, str], plan: wal_plan.WalPlan) -> None:
    """A segment without WAL is normal only past the end."""
    for file, why in unwritten.items():
        if (name := wal_pieces.parse_name(file.name)) and plan.segment_size:
            lsn = name.lsn(plan.segment_size)
            at = bisect.bisect_left(plan.pieces, lsn, key=lambda piece: piece.lsn)
            for later in plan.pieces[at : at + 1]:
                if later.lsn > lsn and later.timeline == name.timeline:
                    raise InputError(
                        f"{file.source.label}: damaged at LSN {format_lsn(lsn)} ({why}), with "
                        f"valid WAL after it at {format_lsn(later.lsn)}"
                    )


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")


@contextlib.contextmanager
def open_inputs(paths: Sequence[StrPath]) -> Iterator[Inputs]:
    """Tar files, and compressed files of several segments, stay unpacked during the block."""
    with contextlib.ExitStack() as cleanup:
        sorter = _Sorter(cleanup)
        for file in list_files(paths):
            sorter.add(file)
        inputs = sorter.inputs
        if sorter.unwritten:
            named = [f"{file.source.label} ({why})" for file, why in sorter.unwritten.items()]
            inputs.notes.append(f"There is no WAL in {_some(named)}.")
        if sorter.passed_over:
            inputs.notes.append(f"Passed over {_some(sorter.passed_over)}.")
        relation.check_distinct(inputs.relations)
        if sorter.pieces:
            inputs.wal = wal_plan.plan(sorter.pieces, sorter.histories)
            _check_unwritten(sorter.unwritten, inputs.wal)
        elif not inputs.relations and not inputs.traces:
            given = _some(list(map(_printable, paths)))
            raise InputError(" ".join([f"{given}: no WAL, heap pages or trace.", *inputs.notes]))
        yield inputs
