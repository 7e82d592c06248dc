"""Reading before the model needs it, and writing while it goes on, with a bounded backlog."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import repeat, takewhile
from typing import Any, TypeVar

Item = TypeVar("Item")
# Enough to keep up with a GPU, and few enough to leave a CPU to the model.
FILE_THREADS = min(max((os.cpu_count() or 1) // 2, 2), 8)
_HUGE_PIXELS = 2**25


def is_huge(width: int, height: int) -> bool:
    """A backlog of such images would take many gigabytes, so they go one at a time."""
    return width * height > _HUGE_PIXELS


def mapped_ahead(work: Callable[[Any], Item], inputs: Iterable, threads: int) -> Iterator[Item]:
    """`map`, with up to `threads` results made before they are asked for."""
    pending: deque[Future] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for each in inputs:
            pending.append(pool.submit(work, each))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def read_ahead(items: Iterator[Item]) -> Iterator[Item]:
    """The next is made while this one is in use. None of them is None."""
    made = mapped_ahead(lambda each: next(each, None), repeat(items), threads=1)
    return takewhile(lambda item: item is not None, made)  # type: ignore[arg-type]


class Behind:
    """Runs jobs on `threads`; with one, in order. The first failure ends all, and is raised later.

    Leaving it as a context manager waits for what is left.
    """

    def __init__(self, threads: int) -> None:
        self._pool, self._backlog = ThreadPoolExecutor(threads), 2 * threads
        self._pending: deque[Future] = deque()
        self._has_failed = False

    def __enter__(self) -> "Behind":
        return self

    def __exit__(self, *exception: object) -> None:
        self._pool.shutdown()
        self.wait()

    def run(self, job: Callable[..., object], *arguments: object) -> None:
        self.wait(self._backlog - 1)
        self._pending.append(self._pool.submit(self._unless_failed, job, arguments))

    def wait(self, backlog: int = 0) -> None:
        while len(self._pending) > backlog:
            self._pending.popleft().result()

    def _unless_failed(self, job: Callable[..., object], arguments: tuple) -> None:
        try:
            if not self._has_failed:
                job(*arguments)
        except BaseException:
            self._has_failed = True
            raise
