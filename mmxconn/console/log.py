"""Sends mmengine's full lines to the log file, and only news and warnings to the console."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager

from mmengine.logging import MMLogger

from mmxconn.console.lines import complain, is_first_process, say

# Warnings that a user can do nothing about.
_ONLY_FOR_THE_FILE = re.compile(
    "will be deprecated|has been deprecated|is the alias of|Failed to search registry"
    "|has no metainfo|prefix is not set|has been called more than once|so it has no miss rate"
)
_is_telling = True


def tell(text: str = "", style: str = "") -> None:
    """To the console and the log file."""
    shown = dict(console_style=style) if _is_telling else {}
    use_console()
    MMLogger.get_current_instance().info(text, extra=shown)


@contextmanager
def nothing_told() -> Iterator[None]:
    """For a part of a job whose own summary would be in the way. Warnings still show."""
    global _is_telling
    before, _is_telling = _is_telling, False
    try:
        yield
    finally:
        _is_telling = before


def use_console(logger: MMLogger | None = None) -> None:
    """Replace the logger's own printing, unless it is set to DEBUG.

    By default it is the one that mmengine uses until there is a runner. Another library's runner
    keeps its own.
    """
    if logger is None:
        logger = MMLogger.get_current_instance()
        if logger.instance_name != "mmengine":
            return
    for index, handler in enumerate(logger.handlers):
        if type(handler) is logging.StreamHandler and handler.level > logging.DEBUG:
            logger.handlers[index] = _ConsoleHandler(handler.level)
    logging.getLogger("mmxconn").addHandler(_TO_MMENGINE)  # for the code that loads no torch


class _ConsoleHandler(logging.Handler):
    def __init__(self, level: int) -> None:
        super().__init__(level)
        self._warned: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        text = record.getMessage()
        if record.levelno >= logging.ERROR:
            complain(f"error: {text}")
        elif record.levelno >= logging.WARNING:
            is_news = text not in self._warned and not _ONLY_FOR_THE_FILE.search(text)
            if is_news and is_first_process():
                self._warned.add(text)
                say(f"warning: {text}", "yellow")
        elif (style := getattr(record, "console_style", None)) is not None:
            say(text, style)


class _Forwarder(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        MMLogger.get_current_instance().log(record.levelno, record.getMessage())


_TO_MMENGINE = _Forwarder()
