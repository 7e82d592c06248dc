"""Reads a file or folder of boxes and outlines in any of the supported formats."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import repeat
from pathlib import Path

from mmxconn.datasets.formats.boxes.bird_text import read_bird_text
from mmxconn.datasets.formats.boxes.box_tables import ANY_CLASS, GroundTruth
from mmxconn.datasets.formats.boxes.citypersons import read_citypersons_mat
from mmxconn.datasets.formats.boxes.coco_json import read_coco, read_coco_names
from mmxconn.datasets.formats.boxes.format_of import SUFFIXES, format_of_folder, is_label_text
from mmxconn.datasets.formats.boxes.image_boxes import ImageBoxes, LabelledBox
from mmxconn.datasets.formats.boxes.kitti_text import read_kitti_text
from mmxconn.datasets.formats.boxes.pennfudan import read_pennfudan
from mmxconn.datasets.formats.boxes.voc_xml import read_voc_xml
from mmxconn.datasets.formats.file_names import files_in
from mmxconn.datasets.formats.shapes.cvat_xml import read_cvat_names, read_cvat_xml
from mmxconn.datasets.formats.shapes.labelme_json import read_labelme_json
from mmxconn.datasets.formats.yolo.description import YoloDescription
from mmxconn.datasets.formats.yolo.folder import YOLO_KINDS, YoloFolder
from mmxconn.errors import InputError

_FORMAT_OF_ONE_FILE = {".json": "coco", ".mat": "citypersons", ".txt": "birds", ".xml": "cvat"}


@dataclass(frozen=True)
class BoxFiles:
    root: Path
    format: str
    files: list[Path]
    with_outlines: bool
    crowds: str | None
    yolo: YoloFolder | None

    @classmethod
    def find(
        cls,
        root: Path,
        format: str | None,
        class_names: Sequence[str] = (),
        *,
        also_known: Collection[str] = (),
        description: YoloDescription | None = None,
        other_splits: Sequence[Path] = (),
        with_outlines: bool = False,
        crowds: str | None = None,
    ) -> "BoxFiles":
        """The names, `description` and `other_splits` are `YoloFolder`'s; `crowds` is COCO's."""
        if not root.exists():
            raise InputError(f"{root}: no such file or folder")
        kind = YOLO_KINDS.get(format or "")
        format = "yolo" if kind else format
        files = files_in(root, set(SUFFIXES.values())) if root.is_dir() else [root]
        if format is None and root.is_dir():
            format = format_of_folder(files)
        elif format is None:
            format = _FORMAT_OF_ONE_FILE.get(root.suffix.lower())
        if format not in SUFFIXES:
            expected = [*SUFFIXES, *YOLO_KINDS]
            raise InputError(f"{root}: box_format is {format!r}; expected one of {expected}")
        yolo = None
        if format == "yolo":
            options = (description, other_splits, kind, with_outlines)
            yolo = YoloFolder(root, files, class_names, also_known, *options)
        if root.is_dir():
            files = [path for path in files if path.suffix.lower() == SUFFIXES[format]]
            files = list(filter(is_label_text, files)) if SUFFIXES[format] == ".txt" else files
        if not files:
            raise InputError(f"{root}: holds no {SUFFIXES[format]} files of {format} boxes")
        return cls(root, format, files, with_outlines, crowds, yolo)

    @property
    def names_images(self) -> bool:
        """Whether an image's name is written in the file, not taken from the file's own."""
        return self.format in _FORMAT_OF_ONE_FILE.values()

    @property
    def lists_images(self) -> bool:
        """Whether an image that the files don't mention is unlabelled, rather than empty."""
        if self.format == "cvat":
            return not any(b"<track " in path.read_bytes() for path in self.files)
        return self.names_images or self.format == "labelme"

    def listed_names(self) -> list[str]:
        """The classes in the order of the files' own list, if the format has one."""
        if self.yolo:
            return self.yolo.listed_names()
        read = {"coco": read_coco_names, "cvat": read_cvat_names}.get(self.format)
        return [name for path in self.files for name in read(path)] if read else []

    def used_names(self) -> set[str]:
        names: set[str | None] = set()
        faults = []
        for path in self.files:
            try:
                names.update(box.class_name for image in self.read(path) for box in image.boxes)
            except InputError as error:  # named when the images are listed
                faults.append(error)
        if faults and not any(names):
            raise faults[0]
        return set(filter(None, names))

    def read(self, path: Path) -> list[ImageBoxes]:
        if self.format == "coco":
            return _by_image(*read_coco(path, with_outlines=self.with_outlines, crowds=self.crowds))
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
        if self.yolo:
            return [self.yolo.read(path, name)]
        boxes = [
            LabelledBox(tuple(box), "person", False, str(path)) for box in read_pennfudan(path)
        ]
        return [ImageBoxes(name, str(path), boxes)]

    def image_name(self, path: Path) -> str:
        """From the file's own name: the one written inside goes stale when people rename both."""
        return (
            (path.relative_to(self.root) if self.root.is_dir() else path).with_suffix("").as_posix()
        )


def _by_image(truth: GroundTruth, outlines: Sequence[bytes] = ()) -> list[ImageBoxes]:
    sizes = truth.image_sizes or [None] * len(truth.image_ids)
    images = [
        ImageBoxes(name, f"{truth.source}, image {image_id}", stated_size=size)
        for image_id, name, size in zip(truth.image_ids, truth.image_names, sizes, strict=True)
    ]
    columns = (truth.images, truth.boxes, truth.labels, truth.ignored)
    rows = zip(*(column.tolist() for column in columns), outlines or repeat(b""), strict=False)
    for image, (x, y, w, h), label, ignored, outline in rows:
        name = None if label == ANY_CLASS else truth.class_names[label]
        images[image].boxes.append(
            LabelledBox((x, y, x + w, y + h), name, ignored, images[image].place, outline)
        )
    return images
