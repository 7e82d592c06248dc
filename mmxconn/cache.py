"""Arrays that are slow to read from a user's files, kept in the user's cache folder.

A cache folder that is read-only, full or damaged costs time, nothing else.
"""

import hashlib
import os
import re
import time
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from platformdirs import user_cache_path

from mmxconn.atomic import atomic_write
from mmxconn.version import __version__

MAX_BYTES = 4 * 2**30
MAX_IDLE_SECONDS = 30 * 24 * 3600
_MAX_ROWS = 2**20
_OWN_FILE = re.compile(r"[0-9a-f]{32}\.npz(\.lock|\.\w+\.partial)?")

Arrays = dict[str, np.ndarray]


def stamp(status: os.stat_result) -> str:
    """Changes with the file. ctime also moves when it is replaced by one with the same mtime."""
    return f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def cached(
    name: str,
    version: str,
    build: Callable[[], Arrays],
    worth_keeping: Callable[[Arrays], bool] = lambda arrays: True,
) -> Arrays:
    """Return `build()`, from the cache if that holds this version. It replaces any other.

    Of several processes that ask at once, one builds, and the others wait for its result.
    """
    path = _path(name)
    if (arrays := _read(path, version)) is not None:
        return arrays
    with ExitStack() as stack:
        with suppress(OSError, NotImplementedError):  # some network disks have no locks
            path.parent.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(f"{path}.lock"))
        if (arrays := _read(path, version)) is None:
            arrays = build()
            if worth_keeping(arrays):
                _write(path, version, arrays)
    return arrays


def cached_arrays(source: Path, kind: str, build: Callable[[], Arrays]) -> Arrays:
    """Return `build()`, from the cache while the file `source` is unchanged."""
    return cached(f"{kind} {source.resolve()}", stamp(source.stat()), build)


@contextmanager
def remembered_rows(name: str) -> Iterator[dict[int, Any]]:
    """A dict from int64 keys to equally long rows of whole numbers, which outlives the process.

    It is saved after an error or Ctrl-C too, so that the work goes on from there next time.
    """
    path = _path(name)
    stored = _read(path, "")
    rows = dict(zip(stored["keys"].tolist(), stored["rows"], strict=True)) if stored else {}
    known = len(rows)
    try:
        yield rows
    finally:
        if len(rows) > known:
            keys = list(rows)[-_MAX_ROWS:]
            table = np.array([rows[key] for key in keys], np.int64)
            _write(path, "", dict(keys=np.array(keys, np.int64), rows=table))


def _path(name: str) -> Path:
    folder = Path(os.environ.get("MMXCONN_CACHE") or user_cache_path("mmxconn"))
    return folder / f"{hashlib.sha256(ascii((__version__, name)).encode()).hexdigest()[:32]}.npz"


def _read(path: Path, version: str) -> Arrays | None:
    with (
        suppress(OSError, ValueError, EOFError, KeyError, zipfile.BadZipFile),
        path.open("rb") as file,
        np.load(file, allow_pickle=False) as stored,
    ):
        if stored["_version"] == version:
            with suppress(OSError):
                os.utime(path)  # marks it as used, for `prune`
            return {key: stored[key] for key in stored.files if key != "_version"}
    return None


def _write(path: Path, version: str, arrays: dict[str, Any]) -> None:
    with suppress(OSError):
        with atomic_write(path) as file:
            np.savez(file, _version=version, **arrays)
        _prune_once(path.parent)


def prune(folder: Path) -> None:
    """Delete the entries that have long been idle, and the least recently used beyond the limit."""
    own = [(path.stat(), path) for path in folder.iterdir() if _OWN_FILE.fullmatch(path.name)]
    total = 0
    for status, path in sorted(own, key=lambda each: -each[0].st_mtime):
        if total > MAX_BYTES or time.time() - status.st_mtime > MAX_IDLE_SECONDS:
            path.unlink(missing_ok=True)
        total += status.st_size


_prune_once = cache(prune)
