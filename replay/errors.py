"""The errors that users see. Each carries the exit status of the command."""

from collections.abc import Collection


class ReplayError(Exception):
    """Bad usage, or something that this machine cannot do."""

    exit_status = 2


class InputError(ReplayError):
    """An input is unreadable, damaged or ambiguous."""


class CorruptStreamError(InputError, ValueError):
    """A compressed stream does not decode to its stated size."""


class OutputError(ReplayError):
    """An output cannot be written, or would replace an input."""


class UnavailableError(ReplayError):
    """A program or library is missing. The message names the remedy."""


class KernelError(ReplayError):
    """A kernel gave wrong bytes, crashed or hung."""

    exit_status = 1


def check_choices(given: Collection[str], known: Collection[str]) -> None:
    if unknown := set(given) - set(known):
        raise ReplayError(f"{min(unknown)} is none of {', '.join(known)}")
