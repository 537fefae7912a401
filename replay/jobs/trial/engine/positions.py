"""pgbench reports a failure by the number of a command. This finds the command's line."""

import re

_COMMAND = re.compile(
    rb"""
    (?: \s | --[^\n]* | \\[ag]set\b[^\n]* )*+  # pgbench counts none of these.
    (?P<command>
        \\ (?: \\\r?\n | [^\n] )*+
      | (?: --[^\n]* | /\*.*?\*/ | \b[eE]'(?:[^'\\]|\\.|'')*+' | '[^']*+' | "[^"]*+"
          | (?<!\w) (?P<tag>\$\w*\$) .*? (?P=tag) | \\; | [^;\\] )++ ;?
      | ;
    )
    """,
    re.VERBOSE | re.DOTALL,
)
_FAILED_COMMAND = re.compile(
    r"pgbench: error: client \d+ (?:script \d+ )?(?:aborted in )?command (\d+)"
    r"(?: query \d+:| \(\w+\) of script \d+;)"
)


def _command_starts(text: bytes) -> list[int]:
    starts, position = [], 0
    while found := _COMMAND.match(text, position):
        starts.append(found.start("command"))
        position = found.end()
    return starts


def with_lines(said: str, name: str, own_text: bytes, run_text: bytes) -> str:
    """What pgbench said about `run_text`, which is the user's `own_text` after lines of ours."""
    starts, ours = _command_starts(run_text), len(run_text) - len(own_text)

    def position(failure: re.Match[str]) -> str:
        number = int(failure[1])
        if number >= len(starts) or starts[number] < ours:
            return failure[0]
        line = 1 + run_text.count(b"\n", ours, starts[number])
        return f"{name}:{line}:"

    return _FAILED_COMMAND.sub(position, said)
