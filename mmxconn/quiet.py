"""Silences a library call whose log lines would mislead."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from mmengine.logging import MMLogger


@contextmanager
def only_errors_logged() -> Iterator[None]:
    _disable(logging.WARNING)
    try:
        yield
    finally:
        _disable(logging.NOTSET)


def _disable(level: int) -> None:
    logging.disable(level)
    # mmengine's loggers remember which levels are on, until their own is set again.
    logger = MMLogger.get_current_instance()
    logger.setLevel(logger.level)
