"""The command line. It only parses and prints, and imports the rest when a command runs."""

import gc
import importlib
import os
import signal
import sys
from collections.abc import Sequence
from types import FrameType
from typing import NoReturn

import click

from replay import __version__
from replay.cli import streams
from replay.cli.passwords import refuse_stray_passwords
from replay.errors import ReplayError
from replay.results.kinds import COMMANDS
from replay.system import processes


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="replay")
def cli() -> None:
    """Replay real PostgreSQL WAL and TOAST values through pglz and rival codecs.

    `replay INPUT...` is short for `replay bench INPUT...`. An INPUT is WAL (a segment, a pg_wal
    folder, an archive), a heap or TOAST file, or a trace that `replay capture` made.
    """


for _name in COMMANDS:
    cli.add_command(importlib.import_module(f"replay.cli.{_name}").command)


def _with_command_first(arguments: list[str]) -> list[str]:
    at = 0
    while at < len(arguments) and arguments[at].partition("=")[0] in ("--json", "--pg"):
        at += 2 if arguments[at] == "--pg" else 1
    if at < len(arguments) and arguments[at] in cli.commands:
        return [arguments[at], *arguments[:at], *arguments[at + 1 :]]
    if not arguments or arguments[0] in ("-h", "--help", "--version"):
        return arguments
    if at < len(arguments) and arguments[at].isalpha() and not os.path.lexists(arguments[at]):
        import difflib

        for meant in difflib.get_close_matches(arguments[at], cli.commands, 1):
            _fail(f"{arguments[at]} is no file or command; did you mean {meant}?", 2)
    return ["bench", *arguments]


_ENDING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def _interrupt(number: int, frame: FrameType | None) -> None:
    for ending in _ENDING:  # A second Ctrl-C must not cut the clean-up short.
        signal.signal(ending, lambda *_: None)
    raise KeyboardInterrupt


def _fail(message: str, status: int) -> NoReturn:
    from replay.results.words import printable

    click.echo(f"replay: {printable(message)}", err=True)
    sys.exit(status)


def main(argv: Sequence[str] | None = None) -> NoReturn:
    streams.make_safe()
    given = list(sys.argv[1:] if argv is None else argv)
    arguments, after_dashes = _with_command_first(given), []
    if arguments[:1] == ["profile"] and "--" in arguments:  # Click would drop the separator.
        at = arguments.index("--")
        arguments, after_dashes = arguments[:at], arguments[at + 1 :]
    for ending in _ENDING:
        if signal.getsignal(ending) != signal.SIG_IGN or ending != signal.SIGHUP:
            signal.signal(ending, _interrupt)
    if not after_dashes:  # A command that is profiled keeps the user's environment.
        os.environ.update(processes.ONE_BLAS_THREAD)
    gc.set_threshold(100_000)  # Commands make many small objects, and hardly any cycles.
    try:
        refuse_stray_passwords(arguments)
        invocation = {"arguments": given, "command": after_dashes}
        sys.exit(cli.main(arguments, "replay", standalone_mode=False, obj=invocation))
    except click.ClickException as error:
        error.show()
        sys.exit(error.exit_code)
    except (KeyboardInterrupt, click.Abort):
        _fail("interrupted", 130)
    except ReplayError as error:
        _fail(str(error), error.exit_status)
    except MemoryError:
        _fail("out of memory; narrow the input with a filter", 2)
    except OSError as error:
        _fail(": ".join(map(str, filter(None, (error.filename, error.strerror or error)))), 2)
    finally:
        gc.freeze()  # Spares the collections at exit, a tenth of a small command's time.
