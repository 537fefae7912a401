"""Cut a stream of text into whole lines, for folded stacks and `perf script` alike."""

from collections.abc import Iterable, Iterator

from replay.errors import InputError

_LONGEST_STACK = 16 << 20


def batches(chunks: Iterable[str], label: str) -> Iterator[tuple[int, str]]:
    """Runs of whole lines, each with the number of its first line. No stack is cut in two."""
    rest, line = "", 1
    for chunk in chunks:
        text = rest + chunk
        has_call_graphs = "\n\t" in text  # Then a stack takes many lines, and ends in a blank one.
        end = text.rfind("\n\n") + 1 if has_call_graphs else text.rfind("\n", 0, -1)
        if end > 0:
            yield line, text[:end]
            line += text.count("\n", 0, end + 1)
            text = text[end + 1 :]
        if len(text) > _LONGEST_STACK:
            raise InputError(
                f"{label}: the stack at line {line} is longer than {_LONGEST_STACK >> 20} MiB"
            )
        rest = text
    yield line, rest.rstrip("\n")
