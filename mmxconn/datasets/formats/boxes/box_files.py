"""Reads a file or folder of boxes in any of the supported formats."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from mmxconn.datasets.formats.boxes.bird_text import read_bird_text
from mmxconn.datasets.formats.boxes.box_tables import ANY_CLASS, GroundTruth
from mmxconn.datasets.formats.boxes.citypersons import read_citypersons_mat
from mmxconn.datasets.formats.boxes.coco_json import read_coco_ground_truth
from mmxconn.datasets.formats.boxes.image_boxes import ImageBoxes, LabelledBox
from mmxconn.datasets.formats.boxes.pennfudan import read_pennfudan
from mmxconn.datasets.formats.boxes.voc_xml import read_voc_xml
from mmxconn.datasets.formats.boxes.yolo_names import check_class_order
from mmxconn.datasets.formats.boxes.yolo_text import read_yolo_text
from mmxconn.datasets.formats.file_names import files_in
from mmxconn.errors import InputError

_SUFFIXES = {
    "coco": ".json",
    "citypersons": ".mat",
    "birds": ".txt",
    "voc": ".xml",
    "yolo": ".txt",
    "pennfudan": ".txt",
}
# These name all their images, the empty ones too. The others have a file for each labelled image.
_LISTING_FORMATS = ("coco", "citypersons", "birds")


@dataclass(frozen=True)
class BoxFiles:
    root: Path
    format: str
    files: list[Path]
    class_names: Sequence[str]

    @classmethod
    def find(cls, root: Path, format: str | None, class_names: Sequence[str]) -> "BoxFiles":
        """Without `format`: a file is COCO, CityPersons or birds, and a folder is VOC or YOLO."""
        if not root.exists():
            raise InputError(f"{root}: no such file or folder")
        if format is None and root.is_dir():
            format = _folder_format(root)
        elif format is None:
            format = {_SUFFIXES[name]: name for name in _LISTING_FORMATS}.get(root.suffix.lower())
        if format not in _SUFFIXES:
            raise InputError(f"{root}: box_format is {format!r}; expected one of {list(_SUFFIXES)}")
        files = files_in(root, [_SUFFIXES[format]]) if root.is_dir() else [root]
        if format == "yolo":
            check_class_order(root, class_names)
            files = [path for path in files if path.name.lower() != "classes.txt"]
        if not files:
            raise InputError(f"{root}: holds no {_SUFFIXES[format]} files of {format} boxes")
        return cls(root, format, files, class_names)

    @property
    def lists_images(self) -> bool:
        return self.format in _LISTING_FORMATS

    def read(self, path: Path) -> list[ImageBoxes]:
        if self.format == "coco":
            return _by_image(read_coco_ground_truth(path))
        if self.format == "citypersons":
            return _by_image(read_citypersons_mat(path))
        if self.format == "birds":
            return read_bird_text(path)
        name = self.image_name(path)
        if self.format == "voc":
            return [read_voc_xml(path, name)]
        if self.format == "yolo":
            return [read_yolo_text(path, name, self.class_names)]
        boxes = [
            LabelledBox(tuple(box), "person", False, str(path)) for box in read_pennfudan(path)
        ]
        return [ImageBoxes(name, str(path), boxes)]

    def image_name(self, path: Path) -> str:
        """From the file's own name: the one written inside goes stale when people rename both."""
        return (
            (path.relative_to(self.root) if self.root.is_dir() else path).with_suffix("").as_posix()
        )


def _folder_format(root: Path) -> str:
    if not (xml_files := files_in(root, [".xml"])):
        return "yolo"
    # labelImg saves in whichever format it was last switched to.
    stems = {path.with_suffix("") for path in xml_files}
    for path in files_in(root, [".txt"]):
        if path.with_suffix("") not in stems and re.match(rb"\d+ [\d.]+ ", path.read_bytes()):
            raise InputError(
                f"{path}: YOLO labels in a folder of VOC files. Convert it, or set box_format."
            )
    return "voc"


def _by_image(truth: GroundTruth) -> list[ImageBoxes]:
    sizes = truth.image_sizes or [None] * len(truth.image_ids)
    images = [
        ImageBoxes(name, f"{truth.source}, image {image_id}", stated_size=size)
        for image_id, name, size in zip(truth.image_ids, truth.image_names, sizes, strict=True)
    ]
    columns = (truth.images, truth.boxes, truth.labels, truth.ignored)
    for image, (x, y, w, h), label, ignored in zip(*(c.tolist() for c in columns), strict=True):
        name = None if label == ANY_CLASS else truth.class_names[label]
        images[image].boxes.append(
            LabelledBox((x, y, x + w, y + h), name, ignored, images[image].place)
        )
    return images
