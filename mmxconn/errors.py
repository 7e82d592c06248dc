"""Errors that a user can mend, and how the tools show them."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """A file, folder or setting is wrong. The message names it and the cause."""


@contextmanager
def exit_on_input_error() -> Iterator[None]:
    """End the program with the message alone: a traceback would bury it."""
    try:
        yield
    except InputError as error:
        sys.exit(f"error: {error}")
