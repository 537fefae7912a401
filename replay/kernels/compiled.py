"""Kernels that need the C compiler: PostgreSQL's object code, and the user's own file."""

import dataclasses
import functools
import hashlib
import os
import re
import shlex
from pathlib import Path

from replay.errors import ReplayError
from replay.kernels.kernel import PGLZ_CONVENTIONS, Kernel, Op
from replay.postgres.installation import Installation
from replay.system import outputs, processes
from replay.system.files import lasting_scratch_folder

_SHIM = Path(__file__).with_name("shim")
# What PostgreSQL's own build passes that changes the code. The user's flags come after these.
_FLAGS = ("-O2", "-fno-strict-aliasing", "-fwrapv")


def _compiler() -> list[str]:
    return shlex.split(os.environ.get("CC") or "cc")


def _link(name: str, *arguments: str | Path) -> str:
    library = lasting_scratch_folder() / name
    options = ["-shared", "-fPIC", "-Wl,-Bsymbolic", "-Wfatal-errors", "-w", "-o", str(library)]
    processes.run([*_compiler(), *options, *arguments])
    return str(library)


@functools.cache
def postgres_library(installation: Installation) -> str:
    return _link("libpglz_postgres.so", "-Wl,-u,pglz_decompress", installation.common_archive())


def postgres_kernel(installation: Installation, op: Op) -> Kernel:
    library = postgres_library(installation)
    build = hashlib.sha256(Path(library).read_bytes()).hexdigest()[:8]
    description = f"PostgreSQL {installation.version}'s object code (build {build})"
    return Kernel("postgres", op, "pglz", description, PGLZ_CONVENTIONS[op], f"pglz_{op}", library)


def _include_folders(source: Path) -> list[Path]:
    trees = (folder / "include" for folder in source.parents)
    tree = next((t for t in trees if (t / "common" / "pg_lzcompress.h").exists()), None)
    if tree and tree.parent.name == "src":
        if (tree / "pg_config.h").exists():
            return [tree]
        return [_SHIM / "base", tree]  # Not configured, but its pglz header may be patched.
    return [_SHIM / "base", _SHIM / "pglz"]


def names_a_file(spec: str) -> bool:
    return re.search(r"\.(c|so(\.\d+)*)(,|$)", spec, re.IGNORECASE) is not None


def user_kernel(spec: str, op: Op) -> Kernel:
    """`spec` is `FILE[,fn=NAME][,cflags=FLAGS]`. The library is not loaded into this process."""
    file, *pairs = re.split(r",(?=\w+=)(?<!-Wl,)", spec)
    options = dict(pair.split("=", 1) for pair in pairs)
    if unknown := options.keys() - {"fn", "cflags"}:
        raise ReplayError(f"{spec}: unknown option {min(unknown)}; there are fn= and cflags=")
    path = Path(file).resolve()
    if not path.is_file():
        raise ReplayError(f"{file}: no such file")
    outputs.note_input(path)
    if path.suffix.lower() == ".c":
        try:
            flags = [*_FLAGS, *shlex.split(options.get("cflags", ""))]
        except ValueError as error:
            raise ReplayError(f"{spec}: {error}") from error
        includes = [f"-I{folder}" for folder in _include_folders(path)]
        try:
            library = _link("libpglz_user.so", "-g", "-DFRONTEND", *flags, *includes, "-xc", path)
        except ReplayError as error:
            raise ReplayError(f"{file} does not build: {error}") from error
        compiler = processes.run([*_compiler(), "--version"]).partition("\n")[0]
        description = f"{compiler} {shlex.join(flags)}"
    elif "cflags" in options:
        raise ReplayError(f"{spec}: cflags= needs a .c file")
    else:
        library, description = str(path), "a prebuilt library"
    symbol = options.get("fn", f"pglz_{op}")
    return Kernel(
        spec, op, "pglz", description, PGLZ_CONVENTIONS[op], symbol, library, from_user=True
    )


def _exported_names(library: str) -> set[str]:
    from elftools.common.exceptions import ELFError
    from elftools.elf.elffile import ELFFile
    from elftools.elf.sections import SymbolTableSection

    try:
        with open(library, "rb") as file:
            table = ELFFile(file).get_section_by_name(".dynsym")
            symbols = table.iter_symbols() if isinstance(table, SymbolTableSection) else ()
            return {symbol.name for symbol in symbols if symbol["st_shndx"] != "SHN_UNDEF"}
    except (OSError, ELFError) as error:
        raise ReplayError(f"{library}: cannot be read as a shared library: {error}") from error


def user_kernels(spec: str) -> list[Kernel]:
    """A kernel for each of the two pglz functions that the file defines.

    The function that `fn=` names is a decompressor, unless its name says that it compresses.
    """
    decompressor = user_kernel(spec, "decompress")
    compressor = dataclasses.replace(
        decompressor, op="compress", convention=PGLZ_CONVENTIONS["compress"]
    )
    if decompressor.symbol == "pglz_decompress":
        wanted = [decompressor, dataclasses.replace(compressor, symbol="pglz_compress")]
    elif re.search(r"(?<!de)(?<!un)compress|encode", decompressor.symbol, re.IGNORECASE):
        wanted = [compressor]
    else:
        wanted = [decompressor]
    exported = _exported_names(decompressor.library)
    defined = [kernel for kernel in wanted if kernel.symbol in exported]
    if not defined:
        raise ReplayError(f"{spec} defines no {' and no '.join(k.symbol for k in wanted)}")
    return defined
