"""What the BPF programs at all probes share. They only read the server's memory."""

import os

import numpy as np

from replay.jobs.profile.attribution import bpf
from replay.jobs.profile.attribution.binary import OWN_STATUS, ServerBinary, Site
from replay.jobs.profile.attribution.bpf_assembler import Assembler, Helper, Register
from replay.jobs.profile.attribution.records import (
    READ,
    Maps,
    Tally,
)

R0, R1, R2, R3, R4, R5, REGISTERS, R7, R8, R9, FRAME = Register

# Offsets in the kernel's pt_regs, to which REGISTERS points.
FIRST_ARGUMENT, SECOND_ARGUMENT, THIRD_ARGUMENT = 112, 104, 96
_INSTRUCTION_POINTER, STACK_POINTER = 128, 152
# Offsets in the program's own frame.
PID, KEY, WORD, RECORD = -8, -24, -32, -32 - READ.itemsize
NO_WAKE_UP = 1


def field(name: str, record: np.dtype[np.void] = READ) -> int:
    assert record.fields
    return RECORD + int(record.fields[name][1])


class Program(Assembler):
    def __init__(self, maps: Maps, binary: ServerBinary, site: Site) -> None:
        super().__init__()
        self.maps, self.binary = maps, binary
        self.compute(REGISTERS, "=", R1)
        # Another server that runs the same file has it at another address.
        self.load(R1, REGISTERS, _INSTRUCTION_POINTER)
        self.wide_constant(R2, binary.base + site.address)
        self.jump_if(R1, "!=", R2, "done")

    def note_pid(self) -> None:
        """As perf numbers it: in our namespace if the process is there, else in the host's."""
        namespace = os.stat("/proc/self/ns/pid")
        self.wide_constant(R1, os.major(namespace.st_dev) << 20 | os.minor(namespace.st_dev))
        self.wide_constant(R2, namespace.st_ino)
        self.address(R3, FRAME, PID)
        self.compute(R4, "=", 8)
        self.call(Helper.CURRENT_PID_IN_NAMESPACE)
        self.jump_if(R0, "==", 0, "has pid")
        self.call(Helper.CURRENT_PID)
        self.store(FRAME, PID, R0, 4)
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
        self.store(FRAME, KEY, int(tally), 4)
        self.look_up(self.maps.tallies, KEY, "done")
        self.compute(R1, "=", 1)
        self.add_atomically(R0, R1)

    def send(self, ring: bpf.Ring, size: int, if_lost: Tally) -> None:
        self.map(R1, ring.descriptor)
        self.address(R2, FRAME, RECORD)
        self.compute(R3, "=", size)
        self.compute(R4, "=", NO_WAKE_UP)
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

    def copy_variable(self, target: int, size: int, name: str) -> None:
        self.wide_constant(R0, self.binary.base + self.binary.address(name))
        self.copy(target, size, R0)

    def read_query_id(self, target: Register) -> None:
        """That of the top-level statement, as pg_stat_activity shows it, or 0."""
        if self.binary.query_id_offset is None:
            self.compute(target, "=", 0)
            return
        self.copy_variable(WORD, 8, OWN_STATUS)
        self.load(R0, FRAME, WORD)
        self.copy(WORD, 8, R0, self.binary.query_id_offset)
        self.load(target, FRAME, WORD)
