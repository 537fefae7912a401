"""The pglz kernels of this package."""

from replay.cyext.pglz_calls import CHAR_IS_SIGNED
from replay.kernels.kernel import Kernel, Op
from replay.model.blobs import Convention
from replay.system import cpu


def _kernel(name: str, op: Op, description: str, module: str, symbol: str = "") -> Kernel:
    convention = Convention.PGLZ_COMPRESS if op == "compress" else Convention.PGLZ_DECOMPRESS
    return Kernel(
        name, op, "pglz", description, convention, symbol or name, module=f"replay.cyext.{module}"
    )


def kernels(op: Op, *, signed_char: bool = CHAR_IS_SIGNED) -> dict[str, Kernel]:
    path = cpu.path()
    char = "signed" if signed_char else "unsigned"
    rows: list[tuple[str, ...]]
    if op == "compress":
        rows = [
            ("pglz-vanilla", "the algorithm that PostgreSQL ships", "classic_encode", char),
            ("pglz-fast", f"ours, PostgreSQL's bytes ({path})", f"fast_encode_{path}", char),
            ("pglz-turbo", f"ours, other valid bytes ({path})", f"turbo_encode_{path}"),
        ]
    else:
        rows = [
            ("pglz-vanilla", "byte loop, as in PostgreSQL up to 12", "classic_decode"),
            ("pglz-hacked", "doubling memcpy, as in PostgreSQL since 13", "classic_decode"),
            *(
                (f"pglz-hacked{n}", f"memcpy for matches of {n} bytes or more", "classic_decode")
                for n in (4, 8, 16, 32)
            ),
            ("pglz-fast", f"ours, vectorised ({path})", f"fast_decode_{path}"),
        ]
    return {name: _kernel(name, op, *rest) for name, *rest in rows}
