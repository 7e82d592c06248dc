"""Unless a config names another, mmengine forces `fork`, which crashes macOS's own libraries."""

import multiprocessing
import sys


def default_start_method() -> str:
    """The one that the program has set. Otherwise `fork` on Linux, and `spawn` elsewhere.

    A worker that isn't forked takes seconds to import torch, at every validation.
    """
    # Python's own default is set by whatever uses multiprocessing first, so it is no choice.
    pythons_default = multiprocessing.get_all_start_methods()[0]
    current = multiprocessing.get_start_method(allow_none=True)
    if current is not None and current != pythons_default:
        return current
    return "fork" if sys.platform == "linux" else "spawn"
