from collections.abc import Callable

def elements(
    sent: memoryview,
    length: int,
    alignment: int,
    reverse: bool,
    convert: Callable[[bytes], bytes] | None,
) -> tuple[bytes, bytes]: ...
