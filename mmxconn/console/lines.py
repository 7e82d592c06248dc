"""Prints for the user. Nothing is read as markup, and of several processes the first speaks."""

import os
import sys
from contextlib import suppress
from typing import TextIO

from rich.console import Console
from rich.text import Text

from mmxconn.names import printable


def say(text: str = "", style: str = "") -> None:
    """To stdout. `style`, such as `bold`, shows only on a terminal."""
    if is_first_process():
        _print(text, style, stderr=False)


def complain(text: str, style: str = "red") -> None:
    """To stderr, from any process."""
    _print(text, style, stderr=True)


def is_first_process() -> bool:
    return os.environ.get("RANK", "0") == "0"  # which mmengine also sets under Slurm and MPI


def on_terminal() -> bool:
    """Not so if either stream is piped, as in `train | tee log`."""
    streams = _real(sys.stdout), _real(sys.stderr)
    are_terminals = all(hasattr(each, "isatty") and each.isatty() for each in streams)
    return are_terminals and os.environ.get("TERM") != "dumb"


def _real(stream: TextIO) -> TextIO:
    """A live bar stands in for the streams. A script's own stand-in may only write and flush."""
    return getattr(stream, "rich_proxied_file", stream)


def _print(text: str, style: str, *, stderr: bool) -> None:
    stream = sys.stderr if stderr else sys.stdout
    text = "\n".join(map(printable, text.split("\n")))
    encoding = getattr(_real(stream), "encoding", None) or "utf-8"
    text = text.encode(encoding, "backslashreplace").decode(encoding)
    if style and on_terminal():
        console = Console(file=stream, force_terminal=True)
        with console.capture() as styled:
            console.print(Text(text, style), soft_wrap=True, end="")
        text = styled.get()
    with suppress(OSError):  # a closed pipe or terminal is no reason to end a long run
        print(text, file=stream, flush=True)
