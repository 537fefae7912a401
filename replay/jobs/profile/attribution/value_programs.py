"""The BPF program that notes each read of a compressed or out-of-line value."""

from replay.jobs.profile.attribution.binary import ServerBinary, Site
from replay.jobs.profile.attribution.bpf_assembler import Helper, Register
from replay.jobs.profile.attribution.program import (
    FIRST_ARGUMENT,
    KEY,
    NO_WAKE_UP,
    PID,
    RECORD,
    SECOND_ARGUMENT,
    STACK_POINTER,
    THIRD_ARGUMENT,
    WORD,
    Program,
    field,
)
from replay.jobs.profile.attribution.records import (
    PAGE,
    PAGE_BYTES,
    PAGE_KEY,
    READ,
    TAG_BYTES,
    Access,
    Maps,
    Tally,
)

R0, R1, R2, R3, R4, R5, REGISTERS, R7, R8, R9, FRAME = Register

_ONLY_IF_NEW = 1
_POINTER_MARK, _ON_DISK_TAG, _POINTER_BYTES = 1, 18, 18
_COMPRESSED_MARK = 2
_BUFFER_DESCRIPTOR_SHIFT, _PAGE_SHIFT = 6, 13
_PAGES_FOR_A_QUERY_AND_FILE = 100


def _describe_value(program: Program, value: Register) -> None:
    """Ends the program unless the value is out of line or compressed."""
    header = field("header")
    program.copy(header, 2, value)
    program.load(R1, FRAME, header, 2)
    program.jump_if(R1, "==", _ON_DISK_TAG << 8 | _POINTER_MARK, "is a pointer")
    program.compute(R1, "&=", 3)
    program.jump_if(R1, "!=", _COMPRESSED_MARK, "done")
    program.copy(header, 8, value)
    program.load(R0, FRAME, header, 4)
    program.compute(R0, ">>=", 2)
    program.compute(R0, "+=", value)
    program.copy(field("last_bytes"), 8, R0, -8)
    program.jump("is described")
    program.label("is a pointer")
    program.copy(header, _POINTER_BYTES, value)
    program.label("is described")


def _find_page(program: Program, value: Register) -> None:
    """If the value lies in a shared buffer, note its tag, and make `value` point at its page."""
    offset = R9
    program.copy_variable(WORD, 8, "BufferBlocks")
    program.load(R1, FRAME, WORD)
    program.compute(offset, "=", value)
    program.compute(offset, "-=", R1)
    program.copy_variable(WORD, 4, "NBuffers")
    program.load(R1, FRAME, WORD, 4)
    program.compute(R1, "<<=", _PAGE_SHIFT)
    program.jump_if(offset, ">=", R1, "has page")

    program.compute(R1, "=", offset)
    program.compute(R1, "&=", PAGE_BYTES - 1)
    program.store(FRAME, field("page_offset"), R1, 4)
    program.compute(value, "-=", R1)
    program.copy(field("page") + TAG_BYTES, PAGE_KEY.itemsize - TAG_BYTES, value)
    program.copy_variable(WORD, 8, "BufferDescriptors")
    program.load(R1, FRAME, WORD)
    program.compute(offset, ">>=", _PAGE_SHIFT)
    program.compute(offset, "<<=", _BUFFER_DESCRIPTOR_SHIFT)
    program.compute(offset, "+=", R1)
    program.copy(field("page"), TAG_BYTES, offset)
    program.label("has page")


def _send_page(program: Program, page: Register) -> None:
    """A page shows which column a value is in. A few for each query and table are enough.

    The query's id must be at the start of the frame's key.
    """
    maps, key = program.maps, field("page")
    pages_so_far, record = R8, R9
    program.load(R1, FRAME, key + field("file", PAGE_KEY) - RECORD, 4)
    program.jump_if(R1, "==", 0, "done")
    program.store(FRAME, KEY + 8, R1)

    program.store(FRAME, WORD, 0)
    program.look_up(maps.pages_by_query_and_file, KEY, "has count")
    program.load(pages_so_far, R0, 0)
    program.jump_if(pages_so_far, ">=", _PAGES_FOR_A_QUERY_AND_FILE, "done")
    program.compute(pages_so_far, "+=", 1)
    program.store(FRAME, WORD, pages_so_far)
    program.label("has count")
    program.update(maps.copied_pages, key, WORD, _ONLY_IF_NEW)
    program.jump_if(R0, "!=", 0, "done")
    program.update(maps.pages_by_query_and_file, KEY, WORD)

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
    program.compute(R2, "=", NO_WAKE_UP)
    program.call(Helper.RING_SUBMIT)


def on_read(maps: Maps, binary: ServerBinary, site: Site, access: Access) -> bytes:
    """For the functions of detoast.c. Their first argument is the value."""
    program = Program(maps, binary, site)
    value = R7
    program.count(Tally.VALUE_PROBE_HITS)
    for offset in range(0, READ.itemsize, 8):
        program.store(FRAME, RECORD + offset, 0)
    program.load(value, REGISTERS, FIRST_ARGUMENT)
    _describe_value(program, value)

    program.call(Helper.MONOTONIC_NS)
    program.store(FRAME, field("time"), R0)
    program.note_pid()
    program.load(R1, FRAME, PID, 4)
    program.store(FRAME, field("pid"), R1, 4)
    program.store(FRAME, field("address"), value)
    program.store(FRAME, field("access"), int(access), 4)
    if access == Access.PREFIX:
        for name, argument in ("slice_offset", SECOND_ARGUMENT), ("slice_length", THIRD_ARGUMENT):
            program.load(R1, REGISTERS, argument, 4)
            program.store(FRAME, field(name), R1, 4)

    program.copy_variable(field("database"), 4, "MyDatabaseId")
    program.load(R0, REGISTERS, STACK_POINTER)
    program.copy(WORD, 8, R0, site.stack_bytes)
    program.load(R1, FRAME, WORD)
    program.wide_constant(R2, binary.base)
    program.compute(R1, "-=", R2)
    program.store(FRAME, field("caller"), R1)

    _find_page(program, value)
    program.send(maps.reads, READ.itemsize, Tally.LOST_READS)
    program.read_query_id(R1)
    program.store(FRAME, KEY, R1)
    _send_page(program, value)
    return program.finish()
