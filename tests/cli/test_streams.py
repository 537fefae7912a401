import os
import subprocess

import pytest

from tests.support import REPLAY, SEGMENT


@pytest.mark.parametrize(
    ("arguments", "redirection", "status", "said"),
    [
        (["scan", SEGMENT], ">&-", 0, ""),
        (["scan", SEGMENT], "<&- >&- 2>&-", 0, ""),
        (["scan", SEGMENT], ">/dev/full", 2, "replay: standard output: No space left on device\n"),
        (["scan", "missing"], "2>&-", 2, ""),
        (["scan", "--nonsense"], "2>/dev/full", 2, ""),
    ],
)
def test_a_closed_or_full_stream(arguments, redirection, status, said):
    command = ["sh", "-c", f'"$@" {redirection}', "sh", *REPLAY, *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (status, "", said)


@pytest.mark.parametrize("arguments", [["scan", SEGMENT], ["--help"]])
def test_a_reader_that_has_gone(arguments):
    reading_end, writing_end = os.pipe()
    os.close(reading_end)
    done = subprocess.run([*REPLAY, *arguments], stdout=writing_end, stderr=subprocess.PIPE)
    os.close(writing_end)
    assert (done.returncode, done.stderr) == (0, b"")
