"""Silences a library call whose log lines would mislead."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def only_errors_logged() -> Iterator[None]:
    logging.disable(logging.WARNING)
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)
