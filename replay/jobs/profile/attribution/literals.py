"""Take every literal out of a statement's text.

pg_stat_statements normalises most texts, but not utility statements, comments, or a statement whose
entry was evicted or reset between its parsing and its execution.
"""

import re
from collections.abc import Iterator

_LONGEST_TEXT = 2000
_LETTER = r"A-Za-z_\x80-\U0010ffff"
_TOKEN = re.compile(
    rf"""
      (?P<space>\s+|--[^\n\r]*)
    | (?P<comment>/\*)
    | (?P<string>(?:[eEbBxXnN]|[uU]&)?')
    | (?P<dollars>\$(?:[{_LETTER}][{_LETTER}0-9]*)?\$)
    | (?P<parameter>\$[0-9]+)
    | (?P<word>[{_LETTER}][{_LETTER}0-9$]*|"(?:[^"]|"")*+")
    | (?P<number>\.?[0-9](?:[eE][+-](?=[0-9])|[0-9a-zA-Z_.])*)
    | (?P<sign>[^"])
    """,
    re.VERBOSE | re.ASCII,
)
_STRING_END = re.compile(r"(?:[^']|'')*+'")
_ESCAPED_STRING_END = re.compile(r"(?:[^'\\]|''|\\.)*+'", re.DOTALL)
_COMMENT_MARK = re.compile(r"/\*|\*/")
_HIDDEN, _CUT = "?", "..."

# In these statements a bare word is always a name. In others it may be a value, as in SET x = word.
_QUERY = re.compile(
    r"(?i)\(|(select|insert|update|delete|merge|with|values|table|call|explain|prepare|declare)\b"
)
_UTILITY_START = re.compile(r'(?:"[^"]*"|[\w.$ ])*')
_VALUE_FOLLOWS = re.compile(
    r"(?i) (to|with|password|options?|set|zone|role|authorization|names|schema|null|as)\b"
)


def _end_of_comment(text: str, start: int) -> int | None:
    depth = 1
    for mark in _COMMENT_MARK.finditer(text, start):
        depth += 1 if mark[0] == "/*" else -1
        if not depth:
            return mark.end()
    return None


def _end_of_string(text: str, start: int) -> int | None:
    """None if that depends on whether a backslash escapes, which a session can choose."""
    plain, escaped = _STRING_END.match(text, start), _ESCAPED_STRING_END.match(text, start)
    return plain.end() if plain and escaped and plain.end() == escaped.end() else None


def _pieces(text: str) -> Iterator[str]:
    position: int | None = 0
    last_word = ""
    while position is not None and position < len(text):
        token = _TOKEN.match(text, position)
        if token is None:
            position = None
            break
        kind, position = token.lastgroup, token.end()
        if kind == "comment":
            position = _end_of_comment(text, position)
        elif kind == "string":
            position = _end_of_string(text, position)
        elif kind == "dollars":
            closing = text.find(token[0], position)
            position = closing + len(token[0]) if closing >= 0 else None
        is_truth_value = token[0].lower() in ("true", "false") and last_word not in ("is", "not")
        if kind in ("space", "comment"):
            yield " "
            continue
        yield _HIDDEN if kind in ("string", "dollars", "number") or is_truth_value else token[0]
        last_word = token[0].lower()
    if position is None:
        yield f" {_CUT}"


def without_literals(text: str) -> str:
    """On one line. A literal becomes `?`, and a utility statement keeps only its first words."""
    cleaned = " ".join("".join(_pieces(text)).split())
    kept = cleaned[:_LONGEST_TEXT]
    if not _QUERY.match(kept):
        start = _UTILITY_START.match(kept)
        kept = start[0] if start else ""
        if value_follows := _VALUE_FOLLOWS.search(kept):
            kept = kept[: value_follows.end()]
    return cleaned if kept == cleaned else f"{kept.rstrip()} {_CUT}".lstrip()
