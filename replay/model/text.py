"""Names of files and relations as they appear in notes and errors."""

from collections.abc import Sequence

_MOST_NAMED = 3


def valid_text(name: str) -> str:
    """With the bytes that are not UTF-8, which Python reads as surrogates, spelled as `\\xe9`."""
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")


def some_of(names: Sequence[str]) -> str:
    first = ", ".join(names[:_MOST_NAMED])
    return f"{first} and {len(names) - _MOST_NAMED:,} more" if names[_MOST_NAMED:] else first
