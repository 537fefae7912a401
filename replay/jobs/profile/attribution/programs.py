"""The BPF programs that run at the probes. They only read the server's memory."""

import os

import numpy as np

from replay.jobs.profile.attribution import bpf
from replay.jobs.profile.attribution.binary import ServerBinary, Site
from replay.jobs.profile.attribution.bpf_assembler import Assembler, Helper, Register
from replay.jobs.profile.attribution.records import (
    PAGE,
    PAGE_BYTES,
    PAGE_KEY,
    READ,
    STATEMENT,
    TAG_BYTES,
    Access,
    Maps,
    Tally,
)

R0, R1, R2, R3, R4, R5, REGISTERS, R7, R8, R9, FRAME = Register

# Offsets in the kernel's pt_regs, to which REGISTERS points.
_FIRST_ARGUMENT, _SECOND_ARGUMENT, _THIRD_ARGUMENT = 112, 104, 96
_INSTRUCTION_POINTER, _STACK_POINTER = 128, 152
# Offsets in the program's own frame.
_PID, _KEY, _WORD, _RECORD = -8, -24, -32, -32 - READ.itemsize
_NO_WAKE_UP, _ONLY_IF_NEW = 1, 1

_POINTER_MARK, _ON_DISK_TAG, _POINTER_BYTES = 1, 18, 18
_COMPRESSED_MARK = 2
_BUFFER_DESCRIPTOR_SHIFT, _PAGE_SHIFT = 6, 13
_PAGES_FOR_A_QUERY_AND_FILE = 100


def _field(name: str, record: np.dtype[np.void] = READ) -> int:
    assert record.fields
    return _RECORD + int(record.fields[name][1])


_SINCE, _QUERY_ID = _field("since", STATEMENT), _field("query_id", STATEMENT)


class _Program(Assembler):
    def __init__(self, maps: Maps) -> None:
        super().__init__()
        self.maps = maps
        self.compute(REGISTERS, "=", R1)

    def note_pid(self) -> None:
        """As perf numbers it: in our namespace if the process is there, else in the host's."""
        namespace = os.stat("/proc/self/ns/pid")
        self.wide_constant(R1, os.major(namespace.st_dev) << 20 | os.minor(namespace.st_dev))
        self.wide_constant(R2, namespace.st_ino)
        self.address(R3, FRAME, _PID)
        self.compute(R4, "=", 8)
        self.call(Helper.CURRENT_PID_IN_NAMESPACE)
        self.jump_if(R0, "==", 0, "has pid")
        self.call(Helper.CURRENT_PID)
        self.store(FRAME, _PID, R0, 4)
        self.label("has pid")

    def look_up(self, table: int, key: int, if_missing: str) -> None:
        self.map(R1, table)
        self.address(R2, FRAME, key)
        self.call(Helper.MAP_LOOKUP)
        self.jump_if(R0, "==", 0, if_missing)

    def update(self, table: int, key: int, value: int, flags: int = 0) -> None:
        self.map(R1, table)
        self.address(R2, FRAME, key)
        self.address(R3, FRAME, value)
        self.compute(R4, "=", flags)
        self.call(Helper.MAP_UPDATE)

    def count(self, tally: Tally) -> None:
        self.store(FRAME, _KEY, int(tally), 4)
        self.look_up(self.maps.tallies, _KEY, "done")
        self.compute(R1, "=", 1)
        self.add_atomically(R0, R1)

    def send(self, ring: bpf.Ring, size: int, if_lost: Tally) -> None:
        self.map(R1, ring.descriptor)
        self.address(R2, FRAME, _RECORD)
        self.compute(R3, "=", size)
        self.compute(R4, "=", _NO_WAKE_UP)
        self.call(Helper.RING_OUTPUT)
        sent = self.new_label()
        self.jump_if(R0, "==", 0, sent)
        self.count(if_lost)
        self.label(sent)

    def copy(self, target: int, size: int, base: Register, offset: int = 0) -> None:
        """From the server's memory into our frame. What cannot be read becomes zeros."""
        self.address(R3, base, offset)
        self.address(R1, FRAME, target)
        self.compute(R2, "=", size)
        self.call(Helper.READ_USER)

    def send_statement(self, since: Register, query_id: Register) -> None:
        self.store(FRAME, _SINCE, since)
        self.store(FRAME, _QUERY_ID, query_id)
        self.load(R1, FRAME, _PID, 4)
        self.store(FRAME, _field("pid", STATEMENT), R1)
        self.send(self.maps.statements, STATEMENT.itemsize, Tally.LOST_STATEMENTS)


def on_activity(maps: Maps, major: int) -> bytes:
    """For pgstat_report_activity(state, text), which has a text when a message starts work."""
    fast_path_state = 5 if major >= 18 else 4
    program = _Program(maps)
    program.note_pid()
    # Older minor releases name no query for an Execute message, so that continues its Bind.
    previous_id = R7
    program.compute(previous_id, "=", 0)
    program.look_up(maps.statement_by_pid, _PID, "has previous id")
    program.load(previous_id, R0, _QUERY_ID - _RECORD)
    program.store(R0, _QUERY_ID - _RECORD, 0)
    program.label("has previous id")
    program.load(R1, REGISTERS, _FIRST_ARGUMENT, 4)
    program.jump_if(R1, "==", fast_path_state, "starts work")
    program.load(R1, REGISTERS, _SECOND_ARGUMENT)
    program.jump_if(R1, "==", 0, "done")

    program.label("starts work")
    program.call(Helper.MONOTONIC_NS)
    program.send_statement(R0, previous_id)
    program.store(FRAME, _QUERY_ID, 0)
    program.update(maps.statement_by_pid, _PID, _RECORD)
    return program.finish()


def on_query_id(maps: Maps) -> bytes:
    """For pgstat_report_query_id(id, force). The first id counts; later ones are nested."""
    program = _Program(maps)
    program.note_pid()
    statement, query_id = R7, R8
    program.look_up(maps.statement_by_pid, _PID, "done")
    program.compute(statement, "=", R0)
    program.load(query_id, REGISTERS, _FIRST_ARGUMENT)
    program.load(R1, statement, _QUERY_ID - _RECORD)
    program.jump_if(R1, "!=", 0, "has an id")
    program.jump_if(query_id, "==", 0, "done")
    program.jump("send")

    program.label("has an id")  # Only the next statement of the same message is forced.
    program.load(R1, REGISTERS, _SECOND_ARGUMENT, 1)
    program.jump_if(R1, "==", 0, "done")
    program.call(Helper.MONOTONIC_NS)
    program.store(statement, _SINCE - _RECORD, R0)

    program.label("send")
    program.store(statement, _QUERY_ID - _RECORD, query_id)
    program.load(R0, statement, _SINCE - _RECORD)
    program.send_statement(R0, query_id)
    return program.finish()


def _describe_value(program: _Program, value: Register) -> None:
    """Ends the program unless the value is out of line or compressed."""
    header = _field("header")
    program.copy(header, 2, value)
    program.load(R1, FRAME, header, 2)
    program.jump_if(R1, "==", _ON_DISK_TAG << 8 | _POINTER_MARK, "is a pointer")
    program.compute(R1, "&=", 3)
    program.jump_if(R1, "!=", _COMPRESSED_MARK, "done")
    program.copy(header, 8, value)
    program.load(R0, FRAME, header, 4)
    program.compute(R0, ">>=", 2)
    program.compute(R0, "+=", value)
    program.copy(_field("last_bytes"), 8, R0, -8)
    program.jump("is described")
    program.label("is a pointer")
    program.copy(header, _POINTER_BYTES, value)
    program.label("is described")


def _find_page(program: _Program, binary: ServerBinary, value: Register, base: Register) -> None:
    """If the value lies in a shared buffer, note its tag, and make `value` point at its page."""
    offset = R9
    program.copy(_WORD, 8, base, binary.address("BufferBlocks"))
    program.load(R1, FRAME, _WORD)
    program.compute(offset, "=", value)
    program.compute(offset, "-=", R1)
    program.copy(_WORD, 4, base, binary.address("NBuffers"))
    program.load(R1, FRAME, _WORD, 4)
    program.compute(R1, "<<=", _PAGE_SHIFT)
    program.jump_if(offset, ">=", R1, "has page")

    program.compute(R1, "=", offset)
    program.compute(R1, "&=", PAGE_BYTES - 1)
    program.store(FRAME, _field("page_offset"), R1, 4)
    program.compute(value, "-=", R1)
    program.copy(_field("page") + TAG_BYTES, PAGE_KEY.itemsize - TAG_BYTES, value)
    program.copy(_WORD, 8, base, binary.address("BufferDescriptors"))
    program.load(R1, FRAME, _WORD)
    program.compute(offset, ">>=", _PAGE_SHIFT)
    program.compute(offset, "<<=", _BUFFER_DESCRIPTOR_SHIFT)
    program.compute(offset, "+=", R1)
    program.copy(_field("page"), TAG_BYTES, offset)
    program.label("has page")


def _send_page(program: _Program, page: Register) -> None:
    """A page shows which column a value is in. A few for each query and table are enough."""
    maps, key = program.maps, _field("page")
    pages_so_far, record = R8, R9
    program.store(FRAME, _KEY, 0)
    program.look_up(maps.statement_by_pid, _PID, "has query")
    program.load(R1, R0, _QUERY_ID - _RECORD)
    program.store(FRAME, _KEY, R1)
    program.label("has query")
    program.load(R1, FRAME, key + _field("file", PAGE_KEY) - _RECORD, 4)
    program.jump_if(R1, "==", 0, "done")
    program.store(FRAME, _KEY + 8, R1)

    program.store(FRAME, _WORD, 0)
    program.look_up(maps.pages_by_query_and_file, _KEY, "has count")
    program.load(pages_so_far, R0, 0)
    program.jump_if(pages_so_far, ">=", _PAGES_FOR_A_QUERY_AND_FILE, "done")
    program.compute(pages_so_far, "+=", 1)
    program.store(FRAME, _WORD, pages_so_far)
    program.label("has count")
    program.update(maps.copied_pages, key, _WORD, _ONLY_IF_NEW)
    program.jump_if(R0, "!=", 0, "done")
    program.update(maps.pages_by_query_and_file, _KEY, _WORD)

    program.map(R1, maps.pages.descriptor)
    program.compute(R2, "=", PAGE.itemsize)
    program.compute(R3, "=", 0)
    program.call(Helper.RING_RESERVE)
    program.jump_if(R0, "==", 0, "done")
    program.compute(record, "=", R0)
    for offset in range(0, PAGE_KEY.itemsize, 8):
        program.load(R1, FRAME, key + offset)
        program.store(record, offset, R1)
    program.address(R1, record, PAGE_KEY.itemsize)
    program.compute(R2, "=", PAGE_BYTES)
    program.compute(R3, "=", page)
    program.call(Helper.READ_USER)
    program.compute(R1, "=", record)
    program.compute(R2, "=", _NO_WAKE_UP)
    program.call(Helper.RING_SUBMIT)


def on_read(maps: Maps, binary: ServerBinary, site: Site, access: Access) -> bytes:
    """For the functions of detoast.c. Their first argument is the value."""
    program = _Program(maps)
    value, base = R7, R8
    program.count(Tally.VALUE_PROBE_HITS)
    for offset in range(0, READ.itemsize, 8):
        program.store(FRAME, _RECORD + offset, 0)
    program.load(value, REGISTERS, _FIRST_ARGUMENT)
    _describe_value(program, value)

    program.call(Helper.MONOTONIC_NS)
    program.store(FRAME, _field("time"), R0)
    program.note_pid()
    program.load(R1, FRAME, _PID, 4)
    program.store(FRAME, _field("pid"), R1, 4)
    program.store(FRAME, _field("address"), value)
    program.store(FRAME, _field("access"), int(access), 4)
    if access == Access.PREFIX:
        for name, argument in ("slice_offset", _SECOND_ARGUMENT), ("slice_length", _THIRD_ARGUMENT):
            program.load(R1, REGISTERS, argument, 4)
            program.store(FRAME, _field(name), R1, 4)

    program.load(base, REGISTERS, _INSTRUCTION_POINTER)
    program.compute(base, "-=", site.address)
    program.copy(_field("database"), 4, base, binary.address("MyDatabaseId"))
    program.load(R0, REGISTERS, _STACK_POINTER)
    program.copy(_WORD, 8, R0, site.stack_bytes)
    program.load(R1, FRAME, _WORD)
    program.compute(R1, "-=", base)
    program.store(FRAME, _field("caller"), R1)

    _find_page(program, binary, value, base)
    program.send(maps.reads, READ.itemsize, Tally.LOST_READS)
    _send_page(program, value)
    return program.finish()
