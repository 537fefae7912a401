"""Map over any executor in order, with a bounded number of results waiting."""

import contextlib
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from typing import TypeVar

from replay.errors import ReplayError, UnavailableError

Task = TypeVar("Task")
Result = TypeVar("Result")

_MOST_THREADS = 16  # Past this, reading is bound by memory bandwidth, not by cores.
_WAITING_ON_OTHER_EXECUTORS = 32


def ordered_map(
    function: Callable[[Task], Result], tasks: Iterable[Task], executor: Executor | None
) -> Iterator[Result]:
    """Without an executor, this uses a thread for each core."""
    with contextlib.ExitStack() as stack:
        window = _WAITING_ON_OTHER_EXECUTORS
        if executor is None:
            threads = min(len(os.sched_getaffinity(0)), _MOST_THREADS)
            executor = stack.enter_context(ThreadPoolExecutor(threads))
            window = threads + 2
        waiting: deque[Future[Result]] = deque()
        try:
            for task in tasks:
                waiting.append(executor.submit(function, task))
                if len(waiting) >= window:
                    yield waiting.popleft().result()
            while waiting:
                yield waiting.popleft().result()
        finally:
            for future in waiting:
                future.cancel()


@contextlib.contextmanager
def dask_executor(scheduler: str | None) -> Iterator[Executor | None]:
    if scheduler is None:
        yield None
        return
    try:
        from distributed import Client
    except ImportError as error:
        raise UnavailableError("--scheduler needs Dask: pip install '.[dask]'") from error
    try:
        client = Client(scheduler, timeout=10)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise ReplayError(f"--scheduler {scheduler}: {error}") from error
    with client:
        yield client.get_executor(pure=False)  # type: ignore[no-untyped-call]
