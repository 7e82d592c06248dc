"""The folder of `predict`. A job adds to what earlier ones left, and replaces an input's own."""

import json
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout

from mmxconn.atomic import atomic_write
from mmxconn.errors import InputError
from mmxconn.inference.boxes_file import BoxesFile, read_entries
from mmxconn.inference.coco_list import CocoIds, write_coco_list
from mmxconn.inference.output_names import output_names
from mmxconn.inference.prediction import Prediction
from mmxconn.inference.yolo_files import YoloFiles

_OVERLAYS, _LABELS, _BOXES = "overlays", "labels", "boxes.json"
_COCO_LIST, _YOLO = "boxes_coco.json", "boxes_yolo"
_RECORDS = ".mmxconn_predictions"  # the first release left it empty


@dataclass(frozen=True)
class _Record:
    """Of one input that has results here."""

    name: str  # of its overlay and labels
    file_name: str  # in boxes.json
    version: str
    boxes_by: str | None = None  # the model


def file_version(path: Path) -> str:
    status = path.stat()
    return f"{status.st_size} bytes at {status.st_mtime_ns}"


def is_result(path: Path, folder: Path) -> bool:
    path, folder = path.resolve(), folder.resolve()
    if path.parent == folder and path.match("boxes*.json"):
        return True
    return any(
        path.is_relative_to((folder / name).resolve()) for name in (_OVERLAYS, _LABELS, _YOLO)
    )


@contextmanager
def open_out_dir(folder: Path, files: Sequence[Path], box_classes: list[str]) -> Iterator["OutDir"]:
    """However the job ends, what it has done is saved."""
    # Earlier predictions may be replaced. A dataset's own `labels/` may not.
    for path in (folder / name for name in (_OVERLAYS, _LABELS, _BOXES, _COCO_LIST, _YOLO)):
        if path.exists() and not (folder / _RECORDS).exists():
            raise InputError(f"{path}: is not an earlier prediction; use another --out-dir")
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        try:
            with suppress(NotImplementedError):  # some cluster file systems have no locks
                stack.enter_context(FileLock(folder / f"{_RECORDS}.lock", timeout=0))
        except Timeout as error:
            raise InputError(f"{folder}: another job is writing here; use --out-dir") from error
        (folder / _RECORDS).touch()
        boxes = stack.enter_context(closing(BoxesFile(folder / _BOXES, box_classes)))
        out = OutDir(folder, files, boxes)
        stack.callback(out.save)
        yield out


class OutDir:
    def __init__(self, folder: Path, files: Sequence[Path], boxes: BoxesFile) -> None:
        self._folder, self.boxes = folder, boxes
        self._yolo: YoloFiles | None = None
        self._coco_list: Callable[[], None] | None = None
        try:
            stored = json.loads((folder / _RECORDS).read_bytes() or "{}")
            self._earlier = {path: _Record(**each) for path, each in stored.items()}
        except (ValueError, TypeError) as error:
            raise InputError(f"{folder / _RECORDS}: is damaged; use another --out-dir") from error
        self._records = dict(self._earlier)
        self._file_names = {each.file_name for each in self._earlier.values()}
        # Read now, so that a file that can't be added to is refused before the work.
        entries = read_entries(folder / _BOXES)
        self._has_boxes = {entry["file_name"] for key, entry in entries if key == "images"}
        self._replaced: set[str] = set()  # file names in boxes.json
        self._made_again: set[str] = set()  # to the end, by the same model from the same file
        self._names = output_names(files, {key: r.name for key, r in self._earlier.items()})

    def begin(self, path: Path, tasks: Sequence[str], model: str) -> None:
        """Remove what the input's new results make stale: all, if the file itself has changed."""
        if (record := self._earlier.get(_key(path))) is None:
            # From another working directory, the same spelling is another file.
            file_name = _key(path) if str(path) in self._file_names else str(path)
            record = _Record(self._names[path], file_name, file_version(path))
        is_changed = record.version != file_version(path)
        if "det" in tasks or is_changed:
            self._replaced.add(record.file_name)
            record = replace(record, boxes_by=model)
        self._records[_key(path)] = replace(record, version=file_version(path))
        stale = [self.overlay_file(path, suffix) for suffix in (".jpg", ".mp4")]
        if "seg" in tasks or is_changed:
            stale += _with_frames(self.label_file(path))
        if "det" in tasks or is_changed:
            stale += _with_frames(self.yolo_file(path))
        for file in stale:
            file.unlink(missing_ok=True)

    def note_all_boxes(self, path: Path) -> None:
        if self._records[_key(path)] == self._earlier.get(_key(path)):
            self._made_again.add(self.file_name(path))

    def file_name(self, path: Path) -> str:
        return self._records[_key(path)].file_name

    def overlay_file(self, path: Path, suffix: str) -> Path:
        return self._folder / _OVERLAYS / f"{self._records[_key(path)].name}{suffix}"

    def label_file(self, path: Path, frame: int | None = None) -> Path:
        return self._folder / _LABELS / f"{self._stem(path, frame)}.png"

    def yolo_file(self, path: Path, frame: int | None = None) -> Path:
        return self._folder / _YOLO / "labels" / f"{self._stem(path, frame)}.txt"

    def _stem(self, path: Path, frame: int | None) -> str:
        name = self._records[_key(path)].name
        return name if frame is None else f"{name}/{frame:06}"

    def add_boxes(self, path: Path, prediction: Prediction, shape: tuple[int, ...]) -> None:
        self.boxes.add(prediction, self.file_name(path), shape)
        if self._yolo:
            self._yolo.write(prediction, shape, self.yolo_file(path, prediction.frame))

    def add_yolo_files(self, classes: list[str], least_scores: np.ndarray, scores: bool) -> None:
        self._yolo = YoloFiles(self._folder / _YOLO / "classes.txt", classes, least_scores, scores)

    def add_coco_list(self, ids: CocoIds | None) -> None:
        """`save` then writes it from boxes.json."""
        files = self._folder / _BOXES, self._folder / _COCO_LIST
        self._coco_list = partial(write_coco_list, *files, ids)

    def save(self) -> None:
        replaced = self._replaced & self._has_boxes
        if not self.boxes.is_whole:  # boxes.json stays as it was, and so must what is said of it
            self._records |= self._earlier
        elif self.boxes.has_images or replaced:
            copies = (self._folder / f"boxes_earlier_{number}.json" for number in count(1))
            unused = next(path for path in copies if not path.exists())
            self.boxes.save(self._replaced, unused if replaced - self._made_again else None)
            (self._folder / _COCO_LIST).unlink(missing_ok=True)  # its boxes and ids are stale
        with atomic_write(self._folder / _RECORDS) as file:
            file.write(json.dumps({key: asdict(r) for key, r in self._records.items()}).encode())
        if self._coco_list and self.boxes.is_whole:
            self._coco_list()


def _with_frames(file: Path) -> list[Path]:
    """An image's file, and those that a video of its name would have."""
    frames = file.with_suffix("").glob(f"*{file.suffix}")
    return [file, *(each for each in frames if each.stem.isdigit())]


def _key(path: Path) -> str:
    return os.path.abspath(path)
