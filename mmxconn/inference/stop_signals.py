"""Lets SIGTERM and Ctrl-C end a job at once, but never in the middle of a write."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from mmxconn.console.lines import complain

_SIGNALS = [getattr(signal, n) for n in ("SIGTERM", "SIGINT", "SIGHUP") if hasattr(signal, n)]


class StopSignals:
    """While entered, a signal waits for the next `interruptible` part, and exits from there."""

    def __init__(self) -> None:
        self._received, self._is_interruptible = 0, False
        self._previous: dict[int, Any] = {}

    def __enter__(self) -> "StopSignals":
        if threading.current_thread() is threading.main_thread():
            heeded = [n for n in _SIGNALS if signal.getsignal(n) != signal.SIG_IGN]  # as by nohup
            self._previous = {number: signal.signal(number, self._note) for number in heeded}
        return self

    def __exit__(self, kind: type | None, *exception: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, handler)
        if self._received and kind in (None, SystemExit):
            complain("Stopped on request. The results so far are saved.", style="")
            sys.exit(128 + self._received)

    @contextmanager
    def interruptible(self) -> Iterator[None]:
        try:
            self._is_interruptible = True
            self._note(self._received)
            yield
        finally:
            self._is_interruptible = False

    def _note(self, number: int, frame: object = None) -> None:
        self._received = number
        if number and self._is_interruptible:
            self._is_interruptible = False
            sys.exit(128 + number)
