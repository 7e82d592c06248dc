"""Without a launcher, `mim test` drops its `--gpus` and starts one process."""

import argparse
from contextlib import suppress

import psutil


def gpus_given_to_mim_test() -> int | None:
    """Read from mim's own command line. None if it has none, or if mim didn't start us."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("-G", "--gpus", type=int)
    # On Windows, a virtual environment's python.exe stands between us and mim.
    for parent in psutil.Process().parents()[:2]:
        with suppress(psutil.Error):  # another user's process is not mim
            if {"test", "mmxconn"} <= set(words := parent.cmdline()):
                return parser.parse_known_args(words)[0].gpus
    return None
