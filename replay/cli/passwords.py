"""Refuse a password in the wrong place, before an error about a file or an argument quotes it."""

import itertools
import os
import re
from collections.abc import Sequence

from replay.errors import ReplayError

_PART_OF_A_CONNECTION_STRING = re.compile(r"password\s*(=|$)|:.*@|^postgres(ql)?:/", re.IGNORECASE)
_TAKE_ANY_TEXT = (
    *("--dsn", "--table", "--relation", "--column", "--set"),
    *("--define", "-D", "--output", "-o", "--sql"),
)


def refuse_stray_passwords(arguments: Sequence[str]) -> None:
    for before, word in itertools.pairwise(["", *arguments]):
        is_value = before in _TAKE_ANY_TEXT or word.partition("=")[0] in _TAKE_ANY_TEXT
        if _PART_OF_A_CONNECTION_STRING.search(word) and not is_value and not os.path.lexists(word):
            raise ReplayError(
                "an argument looks like part of a connection string, so it is not shown; "
                "give the whole string after --dsn, in quotes"
            )
