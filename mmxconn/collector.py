"""Keeps Python from searching again and again for cycles among objects that all stay."""

import atexit
import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def no_garbage_collection() -> Iterator[None]:
    """Without this, a large set of labels takes time that grows faster than the set."""
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_collecting:
            gc.enable()


@contextmanager
def quick_imports() -> Iterator[None]:
    """For a tool's import of torch and OpenMMLab, a fifth of whose time goes on that search."""
    with no_garbage_collection():
        yield
        gc.freeze()
    # Frozen objects are never freed, and Triton would list them as leaks after the tool's summary.
    atexit.register(gc.unfreeze)
