"""Find functions and variables in a server's executable, which exports them even when stripped."""

import mmap
import re
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import capstone
from elftools.elf.elffile import ELFFile
from elftools.elf.hash import ELFHashSection, GNUHashSection

from replay.errors import UnavailableError

OWN_STATUS = "MyBEEntry"  # It points to what pg_stat_activity shows of the process.

_VERSION = re.compile(rb"postgres \(PostgreSQL\) (\d+)")
_FIRST_WITH_QUERY_IDS = 14
_ENTRY_POINT = 9  # Its key in a process's auxiliary vector.
_PROLOGUE_BYTES = 64
# Each register that passes an argument, with the names of its parts.
_ARGUMENTS = (
    {"rdi", "edi", "di", "dil"},
    {"rsi", "esi", "si", "sil"},
    {"rdx", "edx", "dx", "dl", "dh"},
)


@dataclass(frozen=True)
class Site:
    """An instruction at which a function's arguments are still in their registers."""

    address: int
    file_offset: int
    stack_bytes: int  # From the stack pointer to the return address.


def cheapest_site(code: bytes, arguments: int) -> tuple[int, int]:
    """The best offset for a probe in a function that starts with `code`, and its stack's size.

    The kernel emulates a push or a jump. It single-steps other instructions, which costs several
    times as much, above all in a virtual machine.
    """
    decoder = capstone.Cs(capstone.CS_ARCH_X86, capstone.CS_MODE_64)
    decoder.detail = True
    needed = {"rsp", "rip"}.union(*_ARGUMENTS[:arguments])
    stack_bytes = 0
    for instruction in decoder.disasm(code, 0):
        if instruction.mnemonic == "push" or instruction.mnemonic.startswith("j"):
            return instruction.address, stack_bytes
        if instruction.mnemonic == "sub" and re.fullmatch(r"rsp, (0x\w+|\d+)", instruction.op_str):
            stack_bytes += instruction.operands[1].imm
        elif needed.intersection(map(instruction.reg_name, instruction.regs_access()[1])):
            break
    return 0, 0


def field_offset(code: bytes) -> int:
    """Of the field of a structure that a function with this code returns."""
    for instruction in capstone.Cs(capstone.CS_ARCH_X86, capstone.CS_MODE_64).disasm(code, 0):
        if load := re.fullmatch(r"rax, qword ptr \[r[a-d]x \+ (0x\w+)\]", instruction.op_str):
            return int(load[1], 16)
    raise UnavailableError("this build of PostgreSQL keeps its query ids where replay cannot see")


class ServerBinary:
    """The executable of the running process `pid`."""

    def __init__(self, file: BinaryIO, pid: int) -> None:
        self._file = file
        self._elf = ELFFile(file)
        tables = (
            s for s in self._elf.iter_sections() if isinstance(s, GNUHashSection | ELFHashSection)
        )
        self._symbols = next(tables, None)
        with mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as contents:
            version = _VERSION.search(contents)
            if version is None:
                raise UnavailableError("the process is not a PostgreSQL server")
            self.major = int(version[1])
            del version  # It holds a reference to the mapping.
        auxiliary = dict(struct.iter_unpack("QQ", Path(f"/proc/{pid}/auxv").read_bytes()))
        # Add this to an address in the file. It is random for each server, or else 0.
        self.base: int = auxiliary[_ENTRY_POINT] - self._elf["e_entry"]
        self.query_id_offset = None  # In the structure that OWN_STATUS points to.
        if self.major >= _FIRST_WITH_QUERY_IDS:
            getter = self.address("pgstat_get_my_query_id")
            self.query_id_offset = field_offset(self._code_at(getter))

    @property
    def path(self) -> str:
        """Names the running file, also after an upgrade has replaced it or in a container."""
        return f"/proc/self/fd/{self._file.fileno()}"

    def extent(self, name: str) -> range:
        """The addresses of an exported function or variable. Empty if there is none."""
        symbol = self._symbols.get_symbol(name) if self._symbols else None
        if symbol is None:
            return range(0)
        return range(symbol["st_value"], symbol["st_value"] + symbol["st_size"])

    def address(self, name: str) -> int:
        if not (extent := self.extent(name)):
            raise UnavailableError(f"this build of PostgreSQL does not export {name}")
        return extent.start

    def _file_offset(self, address: int) -> int:
        return int(next(self._elf.address_offsets(address)))

    def _code_at(self, address: int) -> bytes:
        self._file.seek(self._file_offset(address))
        return self._file.read(_PROLOGUE_BYTES)

    def site(self, function: str, arguments: int) -> Site:
        address = self.address(function)
        skipped, stack_bytes = cheapest_site(self._code_at(address), arguments)
        return Site(address + skipped, self._file_offset(address + skipped), stack_bytes)
