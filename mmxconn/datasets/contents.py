"""Tells whether files have changed, and reads a fact off each version of a file only once."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from mmxconn.cache import remembered_rows, stamp
from mmxconn.console.progress import Bar, progress
from mmxconn.datasets.formats.file_names import walk
from mmxconn.errors import InputError

_THREADS = 8  # a disk, above all a network's, serves several reads at once
_LARGE_FILE = 2**16  # for smaller ones, the threads' quarrel over the GIL costs more than it gains

_checked: dict[Path, str] | None = None


def digest(content: bytes | str) -> int:
    """An int64. Checkpoints store these, so the function must never change."""
    data = content.encode(errors="surrogatepass") if isinstance(content, str) else content
    return int.from_bytes(xxhash.xxh3_64_digest(data), "big", signed=True)


@contextmanager
def files_checked_once() -> Iterator[None]:
    """Within this, each dataset's files are checked for changes only the first time it is built.

    So a command's steps all see one listing, and only the first goes through the folders.
    """
    global _checked
    outer = _checked
    _checked = {} if outer is None else outer
    try:
        yield
    finally:
        _checked = outer


def version_of(paths: Iterable[Path]) -> str:
    """Differs once a file at or below any of the paths is changed, added or removed."""
    known = {} if _checked is None else _checked
    paths = [path.absolute() for path in paths]
    for path in paths:
        if path not in known:
            files: Iterable = walk(path) if path.is_dir() else [path]
            total = xxhash.xxh3_64()
            for file in progress(files, f"Checking {path.name}"):
                total.update(os.fsencode(_file_version(os.fspath(file))))
            known[path] = total.hexdigest()
    return " ".join(known[path] for path in paths)


def _file_version(path: str) -> str:
    try:
        return f"{path} {stamp(os.stat(path))}\n"
    except OSError:  # absent, or a link that leads nowhere
        return f"{path}\n"


@contextmanager
def once_per_file(
    kind: str, folder: Path, read: Callable[[Any], Sequence[int]]
) -> Iterator[Callable[[Any], Sequence[int]]]:
    """Gives `read` with a memory: it opens only the files that it hasn't seen as they are now.

    `kind` names what `read` returns. `folder`, where most of the files lie, only sorts the cache.
    """
    with remembered_rows(f"{kind} {folder.absolute()}") as rows:
        here = os.getcwd()

        def recall(path: str | Path) -> Sequence[int]:
            key = digest(_file_version(os.path.join(here, path)))
            if key not in rows:
                rows[key] = read(path)
            return rows[key]

        yield recall


def file_digests(paths: Sequence[str], folder: Path) -> np.ndarray:
    """An int64 for each path, of the file's whole content."""
    distinct = list(dict.fromkeys(paths))
    sizes = [os.path.getsize(path) for path in distinct[:10] if os.path.isfile(path)]
    with (
        once_per_file("digest", folder, _hash_file) as recall,
        ThreadPoolExecutor(_THREADS) as pool,
    ):
        mapped: Any = pool.map if max(sizes, default=0) > _LARGE_FILE else map
        found = {}
        with Bar(f"Hashing {folder.name}", len(distinct)) as bar:
            # In batches, or Ctrl-C would wait for all that is queued.
            for start in range(0, len(distinct), 256):
                batch = distinct[start : start + 256]
                for path, row in zip(batch, mapped(recall, batch), strict=True):
                    found[path] = row[0]
                    bar.advance()
    return np.array([found[path] for path in paths], np.int64)


def _hash_file(path: str) -> tuple[int]:
    total = xxhash.xxh3_64()
    try:
        with open(path, "rb", buffering=0) as file:
            while chunk := file.read(2**16):
                total.update(chunk)
    except OSError as error:
        raise InputError(f"{path}: can't be read: {error}") from error
    return (int.from_bytes(total.digest(), "big", signed=True),)
