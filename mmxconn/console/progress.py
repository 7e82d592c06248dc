"""One live bar on a terminal, and a plain line now and then in a pipe. Both go to stderr."""

import sys
import threading
import time
from collections.abc import Iterable, Iterator, Sized
from contextlib import contextmanager, suppress
from typing import TypeVar

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from mmxconn.console.lines import complain, is_first_process, on_terminal
from mmxconn.names import printable

Item = TypeVar("Item")

_FIRST_BAR, _NEXT_BAR = 0.5, 0.2  # seconds; quick work shows nothing
_FIRST_LINE, _LONGEST_GAP = 2.0, 60.0
_NARROWEST_BAR, _WIDEST_BAR = 8, 30

_lock = threading.RLock()
_open: list["Bar"] = []
_stages: list[str] = []
_live: Live | None = None


def progress(
    items: Iterable[Item], what: str, total: int | None = None, unit: str = "files"
) -> Iterator[Item]:
    """Gives `items`, and counts each once the loop is done with it."""
    if total is None and isinstance(items, Sized):
        total = len(items)
    with Bar(what, total, unit) as bar:
        for item in items:
            yield item
            bar.advance()


@contextmanager
def stage(name: str = "") -> Iterator[None]:
    """Bars inside are led by `name`. Any that an error leaves open are closed."""
    outer = len(_open)
    _stages.append(name)
    try:
        yield
    finally:
        _stages.pop()
        for bar in reversed(_open[outer:]):
            bar.close()


class Bar:
    """A context manager. One that opens inside another takes over the line, under both names.

    Args:
        done: How much of `total` an earlier run did.
        lines: Whether to print in a pipe. False for work that has lines of its own.

    Attributes:
        note: Text that follows the count, such as the losses.
    """

    def __init__(
        self,
        what: str,
        total: int | None = None,
        unit: str = "files",
        *,
        done: int = 0,
        lines: bool = True,
    ) -> None:
        self.what, self.total, self.unit, self.done, self.note = what, total, unit, done, ""
        self._lines, self._done_before = lines, done

    def __enter__(self) -> "Bar":
        return self.open()

    def __exit__(self, *_: object) -> None:
        self.close()

    def open(self) -> "Bar":
        self._began = time.monotonic()
        self._due = self._began + (_FIRST_BAR if on_terminal() else _FIRST_LINE)
        with _lock:
            _open.append(self)
            self._name = ": ".join(filter(None, [*_stages, *(bar.what for bar in _open)]))
        return self

    def close(self) -> None:
        global _live
        with _lock:
            if self in _open:
                _open.remove(self)
            if _live and _open and on_terminal():
                _open[-1]._draw()
            elif _live:
                with suppress(OSError):  # the terminal has been closed
                    _live.stop()
                _live = None

    def advance(self, count: int = 1) -> None:
        """Any thread may call this."""
        with _lock:
            self.done += count
            now = time.monotonic()
            if now < self._due or self not in _open or not is_first_process():
                return
            if on_terminal():
                self._due = now + _NEXT_BAR
                _open[-1]._draw()
            else:
                self._due = now + min(now - self._began, _LONGEST_GAP)
                if self._lines:
                    complain(self.named(self.status()), style="")

    def begin(self, part: str) -> None:
        """For work of a few unequal parts, which tell nothing of the time left: names the next."""
        with _lock:
            self.note, self._done_before = part, self.done + 1
            if on_terminal():
                self._due = 0
            self.advance()

    def status(self) -> str:
        """The count, the time left and the note."""
        count = f"{self.done}/{self.total}" if self.total else str(self.done)
        parts = [f"{count} {self.unit}".strip()]
        if self.total and self._done_before < self.done < self.total:
            pace = (time.monotonic() - self._began) / (self.done - self._done_before)
            parts.append(f"{clock(pace * (self.total - self.done))} left")
        return printable("  ".join([*parts, self.note]).strip())

    def named(self, text: str) -> str:
        return printable(f"{self._name}: {text}" if self._name else text)

    def _draw(self) -> None:
        global _live
        if _live is None:
            # With no thread of its own, since loaders fork while it is up.
            console = Console(file=sys.stderr, soft_wrap=True)
            _live = Live(console=console, auto_refresh=False, transient=True)
            _live.start()
            console.show_cursor()  # or a killed job would leave the shell without one
        width = _live.console.width - 1
        name, status = Text(printable(self._name), "bold"), Text(self.status())
        name.truncate(
            max(width // 2, width - status.cell_len - _NARROWEST_BAR - 2), overflow="ellipsis"
        )
        room = width - name.cell_len - 2
        length = max(_NARROWEST_BAR, min(room - status.cell_len, _WIDEST_BAR))
        status.truncate(max(room - length, 1), overflow="ellipsis")
        row = Table.grid(padding=(0, 1))
        row.add_row(name, ProgressBar(self.total or None, self.done, length), status)
        _live.update(row, refresh=True)


def clock(seconds: float) -> str:
    """As in 0:07, 12:30 or 3:05:00."""
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}:{minutes:02}:{seconds:02}" if hours else f"{minutes}:{seconds:02}"
