"""An assembler for the few BPF instructions that our probes need.

With it, the user's machine needs no compiler and no kernel headers.
"""

import struct
from enum import IntEnum
from typing import Literal


class Register(IntEnum):
    """A call takes R1 to R5, overwrites them and returns R0. R6 to R9 survive it."""

    R0 = 0
    R1 = 1
    R2 = 2
    R3 = 3
    R4 = 4
    R5 = 5
    R6 = 6
    R7 = 7
    R8 = 8
    R9 = 9
    FRAME = 10


class Helper(IntEnum):
    MAP_LOOKUP = 1
    MAP_UPDATE = 2
    MONOTONIC_NS = 5
    CURRENT_PID = 14
    READ_USER = 112
    CURRENT_PID_IN_NAMESPACE = 120
    RING_OUTPUT = 130
    RING_RESERVE = 131
    RING_SUBMIT = 132


Operand = Register | int
Size = Literal[1, 2, 4, 8]

_ARITHMETIC = {"+=": 0x07, "-=": 0x17, "&=": 0x57, "<<=": 0x67, ">>=": 0x77, "=": 0xB7}
_JUMPS = {"==": 0x15, ">": 0x25, ">=": 0x35, "!=": 0x55, "<": 0xA5}
_SIZES = {1: 0x10, 2: 0x08, 4: 0x00, 8: 0x18}
_FROM_REGISTER = 0x08
_LOAD, _STORE_CONSTANT, _STORE, _ATOMIC_ADD = 0x61, 0x62, 0x63, 0xDB
_LOAD_WIDE, _GO_TO, _CALL, _EXIT = 0x18, 0x05, 0x85, 0x95
_IS_MAP = 1


class Assembler:
    def __init__(self) -> None:
        self._instructions: list[tuple[int, int, int, int | str, int]] = []
        self._labels: dict[str, int] = {}

    def _add(self, code: int, target: int, operand: Operand, offset: int | str = 0) -> None:
        if isinstance(operand, Register):
            self._instructions.append((code | _FROM_REGISTER, target, operand, offset, 0))
        else:
            self._instructions.append((code, target, 0, offset, operand))

    def compute(self, target: Register, operator: str, operand: Operand) -> None:
        self._add(_ARITHMETIC[operator], target, operand)

    def address(self, target: Register, base: Register, offset: int) -> None:
        self.compute(target, "=", base)
        self.compute(target, "+=", offset)

    def wide_constant(self, target: Register, value: int) -> None:
        low, high = struct.unpack("<ii", struct.pack("<Q", value))
        self._instructions += [(_LOAD_WIDE, target, 0, 0, low), (0, 0, 0, 0, high)]

    def map(self, target: Register, descriptor: int) -> None:
        self._instructions += [(_LOAD_WIDE, target, _IS_MAP, 0, descriptor), (0, 0, 0, 0, 0)]

    def load(self, target: Register, base: Register, offset: int, size: Size = 8) -> None:
        self._instructions.append((_LOAD | _SIZES[size], target, base, offset, 0))

    def store(self, base: Register, offset: int, value: Operand, size: Size = 8) -> None:
        if isinstance(value, Register):
            self._instructions.append((_STORE | _SIZES[size], base, value, offset, 0))
        else:
            self._instructions.append((_STORE_CONSTANT | _SIZES[size], base, 0, offset, value))

    def add_atomically(self, base: Register, value: Register) -> None:
        self._instructions.append((_ATOMIC_ADD, base, value, 0, 0))

    def jump_if(self, left: Register, comparison: str, right: Operand, label: str) -> None:
        """Comparisons are unsigned."""
        self._add(_JUMPS[comparison], left, right, label)

    def jump(self, label: str) -> None:
        self._add(_GO_TO, 0, 0, label)

    def new_label(self) -> str:
        return f"after instruction {len(self._instructions)}"

    def label(self, name: str) -> None:
        self._labels[name] = len(self._instructions)

    def call(self, helper: Helper) -> None:
        self._add(_CALL, 0, int(helper))

    def finish(self) -> bytes:
        """Ends the program at the label "done". Returning 0 keeps the hit out of perf's buffers."""
        self.label("done")
        self.compute(Register.R0, "=", 0)
        self._add(_EXIT, 0, 0)
        code = bytearray()
        for index, (opcode, target, source, offset, constant) in enumerate(self._instructions):
            if isinstance(offset, str):
                offset = self._labels[offset] - index - 1
            code += struct.pack("<BBhi", opcode, target | source << 4, offset, constant)
        return bytes(code)
