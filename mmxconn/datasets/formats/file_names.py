"""Finds a user's files, and pairs them by name."""

import glob
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable
from pathlib import Path, PurePosixPath

from mmxconn.errors import InputError

IMAGE_SUFFIXES = {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".tif", ".tiff", ".webp", ".ppm", ".pgm"),
    *(".avif", ".heic", ".heif"),  # where Pillow can't read these, that is an error, not a gap
}


def files_in(folder: Path, suffixes: Collection[str] | None = None) -> list[Path]:
    """At any depth, without hidden files such as `.DS_Store` and `._*`."""
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder")
    # Unlike pathlib's, this glob follows linked folders, and skips hidden names.
    paths = (folder / name for name in glob.glob("**", root_dir=folder, recursive=True))
    paths = (path for path in paths if suffixes is None or path.suffix.lower() in suffixes)
    return sorted(path for path in paths if not path.is_dir())


def name_key(name: str | Path) -> str:
    """An image's name without its extension, spelt the same from Windows, macOS and Linux."""
    path = PurePosixPath(unicodedata.normalize("NFC", str(name)).replace("\\", "/"))
    return str(path.with_suffix("") if path.suffix.lower() in IMAGE_SUFFIXES else path)


class AbsentImageError(InputError):
    pass


class ImageIndex:
    """The images of a folder, by their path in it without the extension."""

    def __init__(self, folder: Path, paths: Iterable[Path]) -> None:
        self.folder = folder
        self.paths: dict[str, Path] = {}
        self._by_stem = defaultdict(list)
        for path in paths:
            key = name_key(path.relative_to(folder))
            if self.paths.setdefault(key, path) != path:
                raise InputError(f"{self.paths[key]} and {path} have one name; keep one of them")
            self._by_stem[key.rpartition("/")[2]].append(key)
        self._folders = {key.rpartition("/")[0] for key in self.paths} - {""}

    def find(self, name: str, place: str) -> str:
        """The key of the image that a label names, with more or fewer of its folders."""
        key = name_key(name)
        if key in self.paths:
            return key
        folder, _, stem = key.rpartition("/")
        namesakes = self._by_stem.get(stem, [])
        within = sorted((each for each in namesakes if key.endswith(f"/{each}")), key=len)
        # A name with one of the images' own folders means that folder, not a namesake's.
        namesakes = [] if folder in self._folders else within[-1:] or namesakes
        if not namesakes:
            raise AbsentImageError(f"{place}: its image {name!r} is not in {self.folder}")
        if len(namesakes) > 1:
            raise InputError(f"{place}: {name!r} could be any of {namesakes[:5]} in {self.folder}")
        return namesakes[0]
