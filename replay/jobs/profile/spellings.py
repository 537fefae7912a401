"""Read the ways in which profilers spell a frame."""

import functools
import re

from replay.jobs.profile.stacks import KERNEL, Frame

_LONGEST_NAME = 2000  # The patterns below take too long on more.
_CYTHON = re.compile(r"__pyx_[a-z]+_6replay_5cyext_(\d+)(\w+)")
_NO_NAME = re.compile(
    r"(?i)[\[<(]?(unknown|unresolved|missing|no symbol|null)[\]>)]?|\?*"
    r"|(0x|sub_|fun_|func@0x)[0-9a-f]+|[0-9a-f]{8,}|\d[0-9a-f]*"
)
# An offset, a symbol's version, and the marks of the copies of a function that a compiler makes.
_DECORATION = re.compile(
    r"(\s?\+\s?(0x[0-9a-f]+|\d+)(/0x[0-9a-f]+)?|@@.*"
    r"|\.(isra|constprop|part|cold|lto_priv|localalias|llvm)(\.\d+)?)+$"
)
_BINARY = r"postgres|postmaster|[\w.+-]+\.(?:so[\d.]*|dylib|dll|exe)"
_WITH_A_PLACE = [
    re.compile(pattern)
    for pattern in (
        r"(?P<symbol>.*) \((?:in )?(?P<place>[^()]*[./][^()]*)\)",  # py-spy, perf
        r"(?P<place>[\w./+\[\]-]+)[`!](?P<symbol>[^=].*)",  # DTrace, Windows
        rf"(?P<symbol>\S+)\s+[(\[](?:in )?(?P<place>{_BINARY})[)\]](?: \+ \d+)?",
        rf"\[?(?P<place>{_BINARY})(?:\]\s*|::?|\s+)(?P<symbol>[^\s\]].*)",
        rf"(?P<place>{_BINARY})\+(?P<symbol>0x[0-9a-f]+)",
        r"(?P<symbol>\w+) (?:at|-) (?P<place>\S+)",
    )
]
_KERNEL_PLACES = ("kernel", "vmlinux", "genunix")
_FLAMEGRAPH_MARK = re.compile(r"_\[[kijw]\]$")

_shared = functools.lru_cache(1 << 16)(Frame)


def frame(symbol: str, place: str = "") -> Frame:
    """The frame of a symbol and its binary or source file, as a profiler gives them apart."""
    place = place.removesuffix(" (deleted)").rpartition("/")[2].strip("[]")
    if place == "unknown":
        place = ""
    elif place in _KERNEL_PLACES:
        place = KERNEL
    symbol = _DECORATION.sub("", symbol.strip()[:_LONGEST_NAME])
    if _NO_NAME.fullmatch(symbol):
        return _shared("", place)
    if symbol.startswith("[") and symbol.endswith("]") and not place:  # A binary without names.
        return _shared("", symbol.strip("[]").rpartition("/")[2])
    if cython := _CYTHON.match(symbol):
        length = int(cython[1])
        module, function = cython[2][:length], cython[2][length:]
        symbol = f"{module}.{re.sub(r'^_[0-9]*', '', function)}"
    return _shared(symbol, place)


def named_frame(name: str) -> Frame:
    """The frame of one name in a folded stack, which may hold its module or file too."""
    if name.isidentifier() and not name.startswith("__pyx"):
        return frame(name) if _NO_NAME.fullmatch(name) else Frame(name)
    name = name.strip().strip('"')[:_LONGEST_NAME]
    if name.endswith("_[k]"):
        return frame(name.removesuffix("_[k]"), KERNEL)
    name = _FLAMEGRAPH_MARK.sub("", name)
    for spelling in _WITH_A_PLACE:
        if found := spelling.fullmatch(name):
            return frame(found["symbol"], found["place"])
    return frame(name)
