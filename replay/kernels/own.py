"""The pglz kernels of this package."""

from pathlib import Path

from replay.cyext import cpu
from replay.kernels.kernel import PGLZ_CONVENTIONS, Kernel, Op


def plain_library(module: str) -> Path:
    """A Cython module's code as a library that needs no Python. setup.py links it."""
    return Path(cpu.__file__).with_name(f"libpglz_{module}.so")


def kernels(op: Op, *, signed_char: bool = cpu.CHAR_IS_SIGNED) -> dict[str, Kernel]:
    path = cpu.path()
    if op == "compress":
        char = "_signed" if signed_char else "_unsigned"
        rows = [
            ("pglz-vanilla", "the algorithm that PostgreSQL ships", "classic_encode", char),
            ("pglz-fast", f"ours, PostgreSQL's bytes ({path})", f"fast_encode_{path}", char),
            ("pglz-turbo", f"ours, other valid bytes ({path})", f"turbo_encode_{path}", ""),
        ]
    else:
        rows = [
            ("pglz-vanilla", "byte loop, as in PostgreSQL up to 12", "classic_decode", ""),
            ("pglz-hacked", "doubling memcpy, as in PostgreSQL since 13", "classic_decode", ""),
        ]
        for length in (4, 8, 16, 32):
            description = f"memcpy for matches of {length} bytes or more"
            rows.append((f"pglz-hacked{length}", description, "classic_decode", ""))
        rows.append(("pglz-fast", f"ours, vectorised ({path})", f"fast_decode_{path}", ""))
    return {
        name: Kernel(
            name=name,
            op=op,
            codec="pglz",
            description=description,
            convention=PGLZ_CONVENTIONS[op],
            symbol=f"{name.replace('-', '_')}_{op}{suffix}",
            library=str(plain_library(module)),
            module=f"replay.cyext.{module}",
        )
        for name, description, module, suffix in rows
    }
