"""The plain list of detections that pycocotools' `loadRes` takes."""

import json
from pathlib import Path

from mmxconn.atomic import atomic_write
from mmxconn.console.lines import complain
from mmxconn.datasets.formats.boxes.coco_json import read_coco_ids
from mmxconn.datasets.formats.file_names import NameIndex, name_key
from mmxconn.errors import InputError
from mmxconn.inference.boxes_file import read_entries


class CocoIds:
    """An annotation file's ids, by file name and by class name."""

    def __init__(self, path: Path, files: list[Path], classes: list[str]) -> None:
        self.path = path
        images, self._categories = read_coco_ids(path)
        self._images = list(images)
        self._names = NameIndex(map(name_key, images.values()))
        self._check(files, classes)

    def _check(self, files: list[Path], classes: list[str]) -> None:
        """Before the work, not after it."""
        seen: dict[int | str, Path] = {}
        for file in files:
            image = self.id_of("images", dict(file_name=str(file)))
            if image is None:
                raise InputError(f"{self.path}: has no image for {file}, or several")
            if seen.setdefault(image, file) != file:
                raise InputError(f"{self.path}: has one image for both {seen[image]} and {file}")
        absent = [name for name in classes if name not in self._categories]
        if absent == classes:
            raise InputError(f"{self.path}: has none of the model's classes, {classes}")
        if absent:
            complain(f"warning: {self.path} has no id for {absent}, which the list leaves out.")

    def id_of(self, key: str, entry: dict) -> int | str | None:
        """For an entry of `boxes.json`'s categories or images."""
        if key == "categories":
            return self._categories.get(entry["name"])
        row = None if "frame" in entry else self._names.row_of(entry["file_name"])
        return None if row is None else self._images[row]


def write_coco_list(boxes_file: Path, path: Path, ids: CocoIds | None) -> None:
    """All of `boxes_file` under its own ids, or as much of it as `ids` has ids for."""
    new_ids: dict[str, dict] = dict(categories={}, images={})
    taken = set()
    with atomic_write(path) as file:
        file.write(b"[")
        separator = "\n"
        for key, entry in read_entries(boxes_file):
            if key in new_ids:
                new_id = ids.id_of(key, entry) if ids else entry["id"]
                # The newest job's images come first, and an earlier job's may have their names.
                if new_id is not None and (key, new_id) not in taken:
                    new_ids[key][entry["id"]] = new_id
                    taken.add((key, new_id))
                continue
            result = dict(
                image_id=new_ids["images"].get(entry["image_id"]),
                category_id=new_ids["categories"].get(entry["category_id"]),
                bbox=entry["bbox"],
                score=entry["score"],
            )
            if None not in result.values():
                file.write(f"{separator}{json.dumps(result)}".encode())
                separator = ",\n"
        file.write(b"]\n")
