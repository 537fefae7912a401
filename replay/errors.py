"""The errors that users see. Each carries the exit status of the command."""


class ReplayError(Exception):
    """Bad usage, or something that this machine cannot do."""

    exit_status = 2


class InputError(ReplayError):
    """An input is unreadable, damaged or ambiguous."""


class CorruptStreamError(InputError, ValueError):
    """A compressed stream does not decode to its stated size."""


class UnavailableError(ReplayError):
    """A program or library is missing. The message names the remedy."""


class KernelError(ReplayError):
    """A kernel gave wrong bytes, crashed or hung."""

    exit_status = 1
