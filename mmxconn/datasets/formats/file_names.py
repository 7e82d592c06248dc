"""Finds a user's files, and pairs them by name."""

import logging
import os
import posixpath
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from mmxconn.errors import InputError

IMAGE_SUFFIXES = {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".tif", ".tiff", ".webp", ".ppm", ".pgm"),
    *(".avif", ".heic", ".heif"),  # where Pillow can't read these, that is an error, not a gap
}


def walk(folder: str | Path, above: tuple[str, ...] = ()) -> Iterator[os.DirEntry]:
    """The files at any depth, in order, without hidden ones such as `.DS_Store` and `._*`.

    Linked folders are followed, except to one of those `above`, which would never end.
    """
    real = os.path.realpath(folder)
    if real in above:
        return
    if not os.access(folder, os.R_OK):
        logging.getLogger(__name__).warning("%s: may not be read, and is skipped", folder)
        return
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if entry.name.startswith(".") or entry.name == "__pycache__":
            continue
        if entry.is_dir():
            yield from walk(entry.path, (*above, real))
        else:
            yield entry


def files_in(folder: Path, suffixes: Collection[str] | None = None) -> list[Path]:
    """The files that `walk` finds with one of these lower-case extensions, or with any."""
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder")
    files = (each for each in walk(folder) if suffixes is None or _suffix(each.name) in suffixes)
    return [Path(each.path) for each in files]


def _suffix(name: str) -> str:
    return name[name.rfind(".") :].lower()


def name_key(name: str | Path) -> str:
    """An image's name without its extension, spelt the same from Windows, macOS and Linux."""
    key = posixpath.normpath(unicodedata.normalize("NFC", str(name)).replace("\\", "/"))
    return key.rpartition(".")[0] if _suffix(key) in IMAGE_SUFFIXES else key


class NameIndex:
    """Finds images by a name that may have more or fewer of their folders, or other ones."""

    def __init__(self, keys: Iterable[str]) -> None:
        """`keys` are the images' `name_key`s."""
        self.keys = list(keys)
        self._rows = defaultdict(list)  # under each ending of each key: 'c', 'b/c', 'a/b/c'
        for row, key in enumerate(self.keys):
            for ending in _endings(key):
                self._rows[ending].append(row)
        self._folders = {key.rpartition("/")[0] for key in self.keys} - {""}

    def matches(self, name: str) -> list[int]:
        """The rows that `name` fits best: none, one, or several where it is ambiguous."""
        key = name_key(name)
        ending = next((each for each in _endings(key) if each in self._rows), None)
        if ending is None:
            return []
        rows = self._rows[ending]
        # A name with one of the images' own folders means that folder, not a namesake's.
        if ending != key and key.rpartition("/")[0] in self._folders:
            return []
        if len(rows) == 1:
            return rows
        # 'train/labels/0' is for 'train/images/0', not for 'val/images/0'.
        parts = set(key.split("/"))
        fits = [
            (self.keys[row] == ending, len(parts.intersection(self.keys[row].split("/"))))
            for row in rows
        ]
        best = max(fits)
        return [row for row, fit in zip(rows, fits, strict=True) if fit == best]

    def row_of(self, name: str) -> int | None:
        rows = self.matches(name)
        return rows[0] if len(rows) == 1 else None


def _endings(key: str) -> Iterator[str]:
    while key:
        yield key
        key = key.partition("/")[2]


class AbsentImageError(InputError):
    pass


class ImageIndex:
    """The images of a folder, by their path in it without the extension."""

    def __init__(self, folder: Path, paths: Iterable[Path]) -> None:
        self.folder = folder
        self.paths: dict[str, Path] = {}
        depth = len(folder.parts)
        for path in paths:
            key = name_key("/".join(path.parts[depth:]))
            if self.paths.setdefault(key, path) is not path:
                raise InputError(f"{self.paths[key]} and {path} have one name; keep one of them")
        self._names = NameIndex(self.paths)

    def find(self, name: str, place: str) -> str:
        """The key of the image that a label names. `place` is the label's, for the error."""
        if (key := name_key(name)) in self.paths:
            return key
        keys = [self._names.keys[row] for row in self._names.matches(name)]
        if not keys:
            raise AbsentImageError(f"{place}: its image {name!r} is not in {self.folder}")
        if len(keys) > 1:
            raise InputError(f"{place}: {name!r} could be any of {keys[:5]} in {self.folder}")
        return keys[0]
