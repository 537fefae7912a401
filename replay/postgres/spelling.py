r"""Names and strings in SQL.

A SQL_ASCII database may hold names that are not UTF-8. Such a byte is read as the four characters
`\xe9`, which every output can hold, and becomes the byte again in what is sent to that database.
"""

import re

_SPELLED_BYTE = re.compile(rb"\\x([89a-f][0-9a-f])")


def decoded(received: bytes) -> str:
    return received.decode(errors="backslashreplace")


def encoded(text: str, server_encoding: str) -> bytes:
    """The bytes to send. The surrogates of a command-line argument stand for bytes too."""
    sent = text.encode(errors="surrogateescape")
    if server_encoding != "SQL_ASCII":
        return sent
    return _SPELLED_BYTE.sub(lambda spelled: bytes([int(spelled[1], 16)]), sent)


def identifier(*names: str) -> str:
    """A quoted name, with its schema if that comes first."""
    return ".".join('"' + name.replace('"', '""') + '"' for name in names)


def literal(text: str) -> str:
    """A quoted string, for a session with standard_conforming_strings on."""
    return "'" + text.replace("'", "''") + "'"
