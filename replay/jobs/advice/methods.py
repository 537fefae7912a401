"""The ways to store a large value that a server offers."""

from collections.abc import Collection

UNCOMPRESSED = "none"
CODECS = ("pglz", "lz4")
METHODS = (UNCOMPRESSED, *CODECS)


def other_codec(codec: str) -> str:
    return "pglz" if codec == "lz4" else "lz4"


def methods_to_weigh(stored: Collection[str], available: Collection[str]) -> list[str]:
    """The alternatives to how values are `stored` now, named as `replay trial` names its arms."""
    offered = [*(codec for codec in reversed(CODECS) if codec in available), UNCOMPRESSED]
    others = [method for method in offered if set(stored) != {method}]
    return ["external" if method == UNCOMPRESSED else method for method in others]
