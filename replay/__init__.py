"""Replay real PostgreSQL WAL and TOAST values through pglz and rival codecs."""

import lazy_loader

__version__ = "0.2.0"

# The names are in __init__.pyi. They load on first use, so that `replay --help` and `replay.pglz`
# do not wait for NumPy.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
