"""Reads a file or folder of boxes and outlines in any of the supported formats."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from mmxconn.datasets.formats.boxes.bird_text import read_bird_text
from mmxconn.datasets.formats.boxes.box_tables import ANY_CLASS, GroundTruth
from mmxconn.datasets.formats.boxes.citypersons import read_citypersons_mat
from mmxconn.datasets.formats.boxes.coco_json import read_coco_ground_truth
from mmxconn.datasets.formats.boxes.format_of import SUFFIXES, format_of_folder
from mmxconn.datasets.formats.boxes.image_boxes import ImageBoxes, LabelledBox
from mmxconn.datasets.formats.boxes.kitti_text import read_kitti_text
from mmxconn.datasets.formats.boxes.pennfudan import read_pennfudan
from mmxconn.datasets.formats.boxes.voc_xml import read_voc_xml
from mmxconn.datasets.formats.file_names import files_in
from mmxconn.datasets.formats.shapes.cvat_xml import read_cvat_xml
from mmxconn.datasets.formats.shapes.labelme_json import read_labelme_json
from mmxconn.datasets.formats.yolo import description, rows
from mmxconn.errors import InputError

_YOLO_KINDS = {f"yolo-{kind}": kind for kind in rows.KINDS}
_FORMAT_OF_ONE_FILE = {".json": "coco", ".mat": "citypersons", ".txt": "birds", ".xml": "cvat"}


@dataclass(frozen=True)
class BoxFiles:
    root: Path
    format: str
    files: list[Path]
    yolo_names: dict[int, str]
    stated_yolo_kind: str | None

    @classmethod
    def find(
        cls,
        root: Path,
        format: str | None,
        class_names: Sequence[str] = (),
        also_known: Collection[str] = (),
    ) -> "BoxFiles":
        if not root.exists():
            raise InputError(f"{root}: no such file or folder")
        kind = _YOLO_KINDS.get(format or "")
        format = "yolo" if kind else format
        files = files_in(root, set(SUFFIXES.values())) if root.is_dir() else [root]
        if format is None and root.is_dir():
            format = format_of_folder(files)
        elif format is None:
            format = _FORMAT_OF_ONE_FILE.get(root.suffix.lower())
        if format not in SUFFIXES:
            expected = [*SUFFIXES, *_YOLO_KINDS]
            raise InputError(f"{root}: box_format is {format!r}; expected one of {expected}")
        if root.is_dir():
            files = [path for path in files if path.suffix.lower() == SUFFIXES[format]]
        names = {}
        if format == "yolo":
            files = [path for path in files if path.name.lower() != "classes.txt"]
            stated = description.description_near(root)
            names = description.numbered_names(
                stated.names if stated else {}, class_names, also_known
            )
            kind = kind or ("keypoints" if stated and stated.has_keypoints else None)
        if not files:
            raise InputError(f"{root}: holds no {SUFFIXES[format]} files of {format} boxes")
        return cls(root, format, files, names, kind)

    @property
    def name_files(self) -> list[Path]:
        return description.name_files_near(self.root) if self.format == "yolo" else []

    @property
    def lists_images(self) -> bool:
        """Whether the files name all their images, the empty ones too."""
        if self.format == "cvat":
            return not any(b"<track " in path.read_bytes() for path in self.files)
        return self.format in ("coco", "citypersons", "birds")

    @cached_property
    def _yolo_kind(self) -> str | None:
        return self.stated_yolo_kind or rows.decide_kind(self.files)

    def yolo_kind(self) -> str:
        if self._yolo_kind is None:
            raise InputError(
                f"{self.root}: these YOLO rows could be outlines, or boxes with keypoints or a "
                f"track's id. Set box_format to one of {list(_YOLO_KINDS)}."
            )
        return self._yolo_kind

    def read(self, path: Path) -> list[ImageBoxes]:
        if self.format == "coco":
            return _by_image(read_coco_ground_truth(path))
        if self.format == "citypersons":
            return _by_image(read_citypersons_mat(path))
        if self.format == "birds":
            return read_bird_text(path)
        if self.format == "cvat":
            return read_cvat_xml(path)
        name = self.image_name(path)
        if self.format == "voc":
            return [read_voc_xml(path, name)]
        if self.format == "kitti":
            return [read_kitti_text(path, name)]
        if self.format == "labelme":
            return [read_labelme_json(path, name)]
        if self.format == "yolo":
            return [rows.read_yolo_text(path, name, self.yolo_names, self.yolo_kind)]
        boxes = [
            LabelledBox(tuple(box), "person", False, str(path)) for box in read_pennfudan(path)
        ]
        return [ImageBoxes(name, str(path), boxes)]

    def image_name(self, path: Path) -> str:
        """From the file's own name: the one written inside goes stale when people rename both."""
        return (
            (path.relative_to(self.root) if self.root.is_dir() else path).with_suffix("").as_posix()
        )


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
