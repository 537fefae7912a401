"""PostgreSQL's pglz: the same streams and verdicts, faster. Safe to call from many threads."""

from replay.cyext.pglz_calls import compress, decompress, decompress_prefix
from replay.errors import CorruptStreamError

__all__ = ["CorruptStreamError", "compress", "decompress", "decompress_prefix"]
