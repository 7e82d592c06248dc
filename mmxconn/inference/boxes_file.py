"""A COCO-style JSON file with one entry a line, so that it is written and read in little memory."""

import json
import shutil
import tempfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from mmxconn.atomic import atomic_write
from mmxconn.errors import InputError
from mmxconn.inference.prediction import Prediction

_START = '{"categories": '


class _JsonList:
    """Grows on disk."""

    def __init__(self, folder: Path) -> None:
        self.file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115 (BoxesFile closes it)
        self.count = 0

    def append(self, entry: dict[str, Any]) -> int:
        """Write the entry under the next id, and return that."""
        self.count += 1
        text = json.dumps({"id": None, **entry} | {"id": self.count})
        self.file.write(b"," * (self.count > 1) + b"\n" + text.encode())
        return self.count


def read_entries(path: Path) -> Iterator[tuple[str, dict]]:
    """Each entry with the name of its list: the categories, then images, then annotations."""
    if not path.exists():
        return
    try:
        with path.open(encoding="utf-8") as file:
            for category in json.loads(file.readline().removeprefix(_START).rstrip(",\n")):
                yield "categories", dict(id=category["id"], name=category["name"])
            key = line = ""
            for line in file:
                if line.startswith('"'):
                    key = line.split('"')[1]
                else:
                    yield key, json.loads(line.rstrip(",\n").removesuffix("]}").removesuffix("]"))
            if key != "annotations" or not line.endswith("]}\n"):
                raise ValueError("it ends early")
    except (ValueError, TypeError, KeyError) as error:
        raise InputError(
            f"{path}: was changed after `predict` wrote it, and can't be added to; move it, or "
            "use another --out-dir"
        ) from error


class BoxesFile:
    """Collects a job's boxes. The file at `path` stays as it is until `save`."""

    def __init__(self, path: Path, class_names: Sequence[str]) -> None:
        self._path, self._class_names = path, list(class_names)
        self._images, self._annotations = _JsonList(path.parent), _JsonList(path.parent)
        self.is_whole = True  # False once a write has failed midway

    @property
    def has_images(self) -> bool:
        return self._images.count > 0

    def add(self, prediction: Prediction, file_name: str, shape: tuple[int, ...]) -> None:
        self.is_whole = False
        frame = {} if prediction.frame is None else dict(frame=prediction.frame)
        image = self._images.append(
            dict(file_name=file_name, width=shape[1], height=shape[0], **frame)
        )
        for (x1, y1, x2, y2), score, label in prediction.detections():
            box = [round(value, 2) for value in (x1, y1, x2 - x1, y2 - y1)]
            area = round(box[2] * box[3], 2)
            entry = dict(image_id=image, category_id=label + 1, bbox=box, area=area, iscrowd=0)
            self._annotations.append({**entry, "score": round(score, 6)})
        self.is_whole = True

    def save(self, replaced: Collection[str], keep_earlier_as: Path | None) -> None:
        """The earlier file's entries follow the new ones, but for the `replaced` file names."""
        self._add_earlier(replaced)
        categories = [dict(id=n, name=name) for n, name in enumerate(self._class_names, start=1)]
        with atomic_write(self._path) as file:
            file.write(f"{_START}{json.dumps(categories)}".encode())
            for key, entries in (("images", self._images), ("annotations", self._annotations)):
                file.write(f',\n"{key}": ['.encode())
                entries.file.seek(0)
                shutil.copyfileobj(entries.file, file)
                file.write(b"]")
            file.write(b"}\n")
            file.flush()
            if keep_earlier_as:
                self._path.rename(keep_earlier_as)

    def close(self) -> None:
        for entries in (self._images, self._annotations):
            with suppress(OSError):  # on a full disk, what is left to write is not needed
                entries.file.close()

    def _add_earlier(self, replaced: Collection[str]) -> None:
        """Another model may have numbered its classes otherwise, so they are matched by name."""
        names: dict[int, str] = {}
        image_ids: dict[int, int] = {}
        for key, entry in read_entries(self._path):
            if key == "categories":
                names[entry["id"]] = entry["name"]
            elif key == "images" and entry["file_name"] not in replaced:
                if not image_ids:
                    self._class_names += [n for n in names.values() if n not in self._class_names]
                image_ids[entry["id"]] = self._images.append(entry)
            elif key == "annotations" and entry["image_id"] in image_ids:
                entry["image_id"] = image_ids[entry["image_id"]]
                entry["category_id"] = self._class_names.index(names[entry["category_id"]]) + 1
                self._annotations.append(entry)
