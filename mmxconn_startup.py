"""Keeps mim and torch's launcher from burying a tool's message under a traceback of their own.

They start a tool as a child process, import nothing of mmxconn, and raise if the tool fails. So
`mmxconn_startup.pth` runs this inside them as Python starts. It does nothing in any other program,
nor when they run another package. It is outside the package, whose import is slow.
"""

import logging
import subprocess
import sys
import warnings
from contextlib import suppress
from pathlib import Path
from traceback import extract_tb
from types import TracebackType

_LAUNCHERS = {"torchrun", "torch.distributed.launch", "torch.distributed.run"}
_LAUNCHER_LOGS = ("torch.distributed.run", "torch.distributed.elastic.multiprocessing.api")
_LAUNCHER_NOISE = ("Setting OMP_NUM_THREADS", "closing signal", "failed (exitcode: 1)")


def quieten() -> None:
    is_module = sys.argv[0] == "-m"
    program = sys.orig_argv[-len(sys.argv)] if is_module else Path(sys.argv[0]).stem
    if program == "mim" and "mmxconn" in sys.argv[1:]:
        warnings.filterwarnings("ignore", "pkg_resources is deprecated")
        sys.excepthook = _after_mim
    elif program in _LAUNCHERS and any(map(_is_our_tool, sys.argv[1:])):
        warnings.filterwarnings("ignore", category=FutureWarning)
        for name in _LAUNCHER_LOGS:
            logging.getLogger(name).addFilter(_is_news)
        sys.excepthook = _after_launcher


def _is_our_tool(word: str) -> bool:
    with suppress(OSError):
        return word.endswith(".py") and b"mmxconn.console.tool" in Path(word).read_bytes()
    return False


def _is_news(record: logging.LogRecord) -> bool:
    return not any(noise in record.getMessage() for noise in _LAUNCHER_NOISE)


def _after_mim(
    kind: type[BaseException], error: BaseException, trace: TracebackType | None
) -> None:
    raised_in = Path(extract_tb(trace)[-1].filename if trace else "").parts[-3:-1]
    if isinstance(error, subprocess.CalledProcessError):
        if error.returncode < 0:  # otherwise the tool has said why
            print(f"error: the tool was killed by signal {-error.returncode}", file=sys.stderr)
    elif isinstance(error, ValueError | AssertionError) and raised_in == ("mim", "commands"):
        import click  # which drops the message's colours in a pipe

        click.echo(f"error: {error}", err=True)  # a config that isn't there, or no --checkpoint
    else:
        sys.__excepthook__(kind, error, trace)


def _after_launcher(
    kind: type[BaseException], error: BaseException, trace: TracebackType | None
) -> None:
    is_explained = kind.__name__ == "ChildFailedError" and any(
        failure.exitcode > 0 for failure in vars(error)["failures"].values()
    )
    if not is_explained and kind.__name__ != "SignalException":  # which is Ctrl-C or SIGTERM
        sys.__excepthook__(kind, error, trace)
