"""A cache of arrays that are slow to read from a user's file, kept outside the user's folders."""

import hashlib
import os
import zipfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from platformdirs import user_cache_path

from mmxconn.atomic import atomic_write
from mmxconn.version import __version__


def cached_arrays(
    source: Path, kind: str, build: Callable[[], dict[str, np.ndarray]]
) -> dict[str, np.ndarray]:
    """Return `build()`, from the cache while `source` is unchanged."""
    status = source.stat()
    # ctime also moves when a file is replaced by one with the same size and mtime.
    stamp = (status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    key = repr((__version__, kind, str(source.resolve()), stamp))
    folder = Path(os.environ.get("MMXCONN_CACHE") or user_cache_path("mmxconn"))
    path = folder / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.npz"
    with suppress(OSError, ValueError, EOFError, zipfile.BadZipFile), np.load(path) as stored:
        return dict(stored)
    arrays: dict[str, Any] = build()
    # A read-only or full cache folder costs time, nothing else.
    with suppress(OSError), atomic_write(path) as file:
        np.savez(file, **arrays)
    return arrays
