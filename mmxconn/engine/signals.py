"""Turns SIGTERM and Ctrl-C into a request to stop at the next step."""

import ctypes
import multiprocessing
import os
import signal
import threading
from functools import cache
from types import FrameType
from typing import Any

import torch
from mmengine.dist import all_reduce

_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)


@cache
def stop_is_deferred() -> Any:
    """A flag that loader workers share: whether this process is inside a `StopRequest`."""
    return multiprocessing.RawValue(ctypes.c_bool)


class StopRequest:
    """While entered, notes the signals in place of dying from them. A second Ctrl-C aborts."""

    def __init__(self) -> None:
        self._received = 0
        self._previous: dict[int, Any] = {}

    def __enter__(self) -> None:
        if threading.current_thread() is threading.main_thread():
            self._previous = {number: signal.signal(number, self._note) for number in _STOP_SIGNALS}
            stop_is_deferred().value = True

    def __exit__(self, *exception: object) -> None:
        stop_is_deferred().value = False
        for number, handler in self._previous.items():
            signal.signal(number, handler)

    def _note(self, number: int, frame: FrameType | None) -> None:
        if number == self._received == signal.SIGINT:
            raise KeyboardInterrupt
        self._received = number

    def signal_number(self) -> int:
        """The signal that any rank has received, or 0. All ranks must ask together."""
        number = torch.tensor(self._received)
        all_reduce(number, "max")
        return int(number)


def shield_worker(deferred: Any) -> None:
    """Terminals and schedulers signal every process of a job, and a dead worker ends the run.

    A loader worker therefore lives through them for as long as its parent does, which `deferred`
    says. After that SIGTERM must work, because it is how Python ends workers when it exits.
    """

    def end_unless_deferred(number: int, frame: FrameType | None) -> None:
        if not deferred.value:
            os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, end_unless_deferred)
