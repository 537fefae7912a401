"""PostgreSQL's pglz: the same streams and verdicts, faster. Safe to call from many threads."""

from replay.cyext import pglz_calls
from replay.cyext.pglz_calls import compress, decompress, decompress_prefix
from replay.errors import CorruptStreamError
from replay.system import cpu

__all__ = ["CorruptStreamError", "compress", "decompress", "decompress_prefix"]

pglz_calls.use(
    cpu.load("fast_decode").ADDRESSES["pglz-fast"],
    cpu.load("fast_encode").ADDRESSES["signed"],
    cpu.load("fast_encode").ADDRESSES["unsigned"],
)
