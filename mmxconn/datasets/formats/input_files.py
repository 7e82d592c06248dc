"""Users' files, on disk or inside a zip, read with errors that name them."""

import io
import json
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any, TypeVar

from mmxconn.collector import no_garbage_collection
from mmxconn.errors import InputError

MAX_FILE_BYTES = 2**30

Key = TypeVar("Key")


@dataclass(frozen=True, kw_only=True)
class InputFile:
    """A file that is read whole. For a zip's member, `path` continues the zip's own path."""

    path: Path
    size: int
    load: Callable[[], bytes]

    @classmethod
    def on_disk(cls, path: Path) -> "InputFile":
        if not path.is_file():
            raise InputError(f"{path}: no such file")
        return cls(path=path, size=path.stat().st_size, load=path.read_bytes)

    def read_bytes(self) -> bytes:
        if self.size > MAX_FILE_BYTES:
            raise InputError(f"{self.path}: {self.size:,} bytes; the limit is {MAX_FILE_BYTES:,}")
        try:
            return self.load()
        # zipfile raises RuntimeError for a member that is encrypted or oddly compressed.
        except (OSError, zipfile.BadZipFile, zlib.error, RuntimeError) as error:
            raise InputError(f"{self.path}: can't be read: {error}") from error

    def read_text(self) -> str:
        try:
            return self.read_bytes().decode("utf-8-sig")
        except UnicodeDecodeError as error:
            raise InputError(f"{self.path}: not UTF-8 text ({error}); save it as UTF-8") from error

    def read_json(self, object_hook: Callable[[dict], Any] | None = None) -> Any:
        """Return None for a file of nothing but white space. `object_hook` is `json.loads`'s."""
        text = self.read_text()
        if not text or text.isspace():
            return None
        try:
            with no_garbage_collection():
                return json.loads(text, object_hook=object_hook)
        except (ValueError, RecursionError) as error:
            raise InputError(f"{self.path}: not valid JSON: {error}") from error

    def read_mat(self) -> dict[str, Any]:
        # Imported here because it takes longer than scoring does, and a cached run never needs it.
        from scipy.io import loadmat

        content = self.read_bytes()
        try:
            return dict(loadmat(io.BytesIO(content)))
        # SciPy has no error type for a damaged file: it raises whatever its parser ran into.
        except Exception as error:
            raise InputError(f"{self.path}: not a readable MAT file: {error}") from error


@contextmanager
def files_below(root: Path) -> Iterator[list[InputFile]]:
    """List the files of a folder or a zip by path, without the hidden ones that macOS adds."""
    if root.is_dir():
        # A pattern for each depth, since `**` doesn't follow the links that data folders hold.
        paths = [path for pattern in ("*", "*/*", "*/*/*") for path in root.glob(pattern)]
        yield [
            InputFile.on_disk(path)
            for path in sorted(paths)
            if path.is_file() and not path.name.startswith(".")
        ]
        return
    if not root.exists():
        raise InputError(f"{root}: no such file or folder")
    try:
        archive = zipfile.ZipFile(root)
    except (OSError, zipfile.BadZipFile) as error:
        raise InputError(f"{root}: not a folder or a readable zip: {error}") from error
    with archive:
        members = {info.filename.replace("\\", "/"): info for info in archive.infolist()}
        yield [
            InputFile(
                path=root / name.lstrip("/"), size=info.file_size, load=partial(archive.read, info)
            )
            for name, info in sorted(members.items())
            if not name.endswith("/") and not PurePosixPath(name).name.startswith(".")
        ]


def index_files(
    files: Iterable[InputFile], suffix: str, identify: Callable[[Path], Key | None]
) -> dict[Key, InputFile]:
    """Key the files that `identify` recognises, refusing to choose between two for one key."""
    index: dict[Key, InputFile] = {}
    for file in files:
        key = identify(file.path) if file.path.suffix.lower() == suffix else None
        if key is None:
            continue
        if key in index:
            raise InputError(
                f"{index[key].path} and {file.path} are both for {key}; give a folder that holds "
                "only one of them"
            )
        index[key] = file
    return index
