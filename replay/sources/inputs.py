"""Sort the paths that a user gives into WAL, relation files and traces, by their content."""

import contextlib
import itertools
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from replay.errors import InputError
from replay.model.text import some_of, valid_text
from replay.model.units import PAGE_SIZE
from replay.sources import content
from replay.sources.content import Content, Sighting
from replay.sources.heap import relation
from replay.sources.listing import File, list_files, note_on
from replay.sources.packing.codecs import PACKINGS
from replay.sources.packing.source import Source, UnreadableError, VanishedError
from replay.sources.packing.spool import Spool
from replay.sources.wal.files import WalFiles
from replay.sources.wal.plan import WalPlan
from replay.system import outputs
from replay.system.files import StrPath

_DEEPEST_PACKING = 4
_BLOCK = 1 << 20


@dataclass
class Inputs:
    wal: WalPlan | None = None
    relations: list[relation.RelationFile] = field(default_factory=list)
    traces: list[Source] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def _must_be_read(file: File) -> bool:
    return file.named_by_user or file.is_named_as_segment or file.is_named_as_relation


def _is_wanted(file: File, seen: Sighting) -> bool:
    """Whether more than its first page is needed."""
    if seen.content is Content.WAL or file.history_of_timeline is not None:
        return True
    if file.is_named_as_companion or file.is_bundle:
        return False
    if seen.content in (Content.ZEROS, Content.PACKED):
        return _must_be_read(file)
    if seen.content is Content.TRACE:  # Any Arrow file starts so, and then has its schema.
        return file.named_by_user or b"replay.format" in seen.head
    return seen.content in (Content.HEAP, Content.TAR)


class _Sorter:
    def __init__(self, spool: Spool) -> None:
        self._spool = spool
        self.inputs = Inputs()
        self.wal = WalFiles(self._add_unpacked)
        self.passed_over: list[str] = []
        self._depth = 0

    @contextlib.contextmanager
    def _inside(self, file: File) -> Iterator[None]:
        if self._depth == _DEEPEST_PACKING:
            raise InputError(
                f"{file.source.label}: packed more than {_DEEPEST_PACKING} levels deep"
            )
        self._depth += 1
        try:
            yield
        finally:
            self._depth -= 1

    def _note_a_cut(self, source: Source) -> None:
        self.inputs.notes.append(f"{source.label} is cut short; what it holds was read.")

    def _blocks_up_to_a_cut(self, source: Source) -> Iterator[memoryview]:
        try:
            yield from source.blocks(_BLOCK)
        except EOFError:
            self._note_a_cut(source)

    def _add_unpacked(self, file: File) -> None:
        with self._inside(file):
            copy = self._spool.add(self._blocks_up_to_a_cut(file.source), file.source.label)
            self.add(replace(file, source=copy, inode=None, outer_packing=file.packing))

    def _add_from_stream(self, file: File, size: int, blocks: Iterator[bytes]) -> None:
        """A member that cannot be read in place is unpacked only if its start shows a need."""
        start = bytearray()
        for block in blocks:
            start += block
            if len(start) >= content.LONGEST_PACKED_START:
                break
        try:
            seen = content.look_at_start(bytes(start), file.name, file.source)
        except UnreadableError as error:
            self._pass_over_unreadable(file, error)
            return
        if _is_wanted(file, seen):
            self._spool.check_room(size, file.source.label)
            copy = self._spool.add(itertools.chain([bytes(start)], blocks), file.source.label)
            self.add(replace(file, source=copy))
        else:
            self._set_aside(file, seen, size)

    def _add_members(self, archive: File) -> None:
        from replay.sources.packing import tar

        with self._inside(archive):
            try:
                for member in tar.members(archive.source):
                    source = member.in_place or Source(Path(member.path), member.label)
                    folder, name = member.path.parent.name, member.path.name
                    file = File(source, folder, name, outer_packing=archive.packing)
                    if member.in_place:
                        self.add(file)
                    else:
                        self._add_from_stream(file, member.size, member.blocks)
            except EOFError:
                self._note_a_cut(archive.source)

    def _add_relation_after_zeros(self, file: File) -> None:
        with contextlib.suppress(EOFError):
            pages = map(bytes, file.source.blocks(PAGE_SIZE))
            first = next((page for page in pages if page.count(0) < len(page)), b"")
            if first and relation.page_type(first, file.source.label) != "other":
                self.inputs.relations.append(relation.describe(file))

    def _add_wal_after_zeros(self, file: File) -> None:
        try:
            if self.wal.add_late_start(file):
                return
        except UnreadableError as error:
            self._pass_over_unreadable(file, error)
            return
        if _must_be_read(file):
            self.wal.add_unwritten(file, "zeroed")
        else:
            self.passed_over.append(file.source.label)

    def _pass_over_unreadable(self, file: File, error: UnreadableError) -> None:
        if isinstance(error, VanishedError) and not file.named_by_user:
            return  # A running server has just removed or renamed it.
        if _must_be_read(file):
            raise error
        reason = str(error).removeprefix(f"{file.source.label}: ")
        self.passed_over.append(f"{file.source.label} ({reason})")

    def _set_aside(self, file: File, seen: Sighting, size: int) -> None:
        """Pass over a file that holds nothing for us, or refuse it if it should."""
        label, is_packed = file.source.label, seen.packing in PACKINGS
        # A relation is whole pages; other files may have a number for a name too.
        has_pages = len(seen.head) == PAGE_SIZE and (is_packed or size % PAGE_SIZE == 0)
        is_encrypted = seen.content is Content.ENCRYPTED
        is_needed = file.named_by_user or file.is_named_as_segment
        is_relation = file.is_named_as_relation
        if file.is_named_as_companion:
            return
        if seen.content is Content.INDEX:
            if file.named_by_user or not is_relation:
                self.passed_over.append(f"{label} (an index or a sequence)")
        elif seen.content is Content.EMPTY:
            why = "compressed, and empty or cut short" if is_packed else "empty"
            if is_needed and not is_relation:
                self.wal.add_unwritten(file, why)
            elif is_packed or not is_relation:
                self.passed_over.append(f"{label} ({why})")
        elif not is_needed and not (is_relation and (has_pages or is_encrypted)):
            self.passed_over.append(f"{label} (encrypted)" if is_encrypted else label)
        elif is_encrypted:
            raise InputError(f"{label}: is encrypted; decrypt it with your backup tool")
        else:
            raise InputError(
                f"{label}: unknown content at byte 0: not WAL, a heap file, a trace or a tar file, "
                "plain or compressed. It may be encrypted or damaged. "
                "To replay it as a raw payload, give --slice 8k"
            )

    def _add_wanted(self, file: File, seen: Sighting) -> None:
        source = file.source
        if file.history_of_timeline is not None:
            self.wal.add_history(file.history_of_timeline, source)
        elif seen.content is Content.WAL:
            self.wal.add(file, seen.head)
        elif seen.content is Content.HEAP:
            self.inputs.relations.append(relation.describe(file))
        elif seen.content is Content.TAR:
            self._add_members(file)
        elif seen.content is Content.ZEROS and file.is_named_as_relation:
            self._add_relation_after_zeros(file)
        elif seen.content is Content.ZEROS:
            self._add_wal_after_zeros(file)
        elif source.packed or source.window:
            self._add_unpacked(file)
        else:
            self.inputs.traces.append(source)

    def add(self, file: File) -> None:
        try:
            seen = content.look_at_file(file.source, file.name)
            size = file.source.stored_size()
        except UnreadableError as error:
            outputs.note_input(file.source.path)
            self._pass_over_unreadable(file, error)
            return
        # JSON is never an input here. It may be the result of the last run, to be replaced now.
        if seen.content is not Content.UNKNOWN or not seen.head.startswith(b"{"):
            outputs.note_input(file.source.path)
        # WAL may follow zeros under any name, and a look at a file on disk costs no room.
        may_hide_wal = seen.content is Content.ZEROS and not file.is_named_as_companion
        if _is_wanted(file, seen) or may_hide_wal:
            file = replace(file, source=file.source.packed_as(seen.packing))
            try:
                self._add_wanted(file, seen)
            except VanishedError as error:
                self._pass_over_unreadable(file, error)
        else:
            self._set_aside(file, seen, size)


@contextlib.contextmanager
def open_inputs(paths: Sequence[StrPath]) -> Iterator[Inputs]:
    """What has to be unpacked before it can be read stays so during the block."""
    with contextlib.ExitStack() as cleanup:
        sorter = _Sorter(Spool(cleanup))
        # Newest first: once a segment is seen to have begun, a server has finished those before.
        for file in reversed(list(list_files(paths, sorter.passed_over))):
            sorter.add(file)
        inputs = sorter.inputs
        inputs.traces.reverse()
        inputs.wal = sorter.wal.plan(inputs.notes)
        inputs.notes += note_on(sorter.passed_over)
        relation.check_distinct(inputs.relations[::-1])
        if not (inputs.wal or inputs.relations or inputs.traces):
            given = some_of([valid_text(os.fsdecode(path)) for path in paths])
            raise InputError(" ".join([f"{given}: no WAL, heap pages or trace.", *inputs.notes]))
        yield inputs
