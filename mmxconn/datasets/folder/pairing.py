"""Pairs a folder of images with its boxes and masks, noting every file that doesn't fit."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from mmengine.logging import print_log

from mmxconn.datasets.folder.class_names import ClassNames
from mmxconn.datasets.formats.boxes.box_files import BoxFiles
from mmxconn.datasets.formats.boxes.box_tables import ANY_CLASS
from mmxconn.datasets.formats.boxes.image_boxes import ImageBoxes, LabelledBox, Size
from mmxconn.datasets.formats.file_names import (
    IMAGE_SUFFIXES,
    AbsentImageError,
    ImageIndex,
    files_in,
)
from mmxconn.datasets.formats.images import read_image_size
from mmxconn.datasets.formats.input_files import InputFile
from mmxconn.errors import InputError


@dataclass(frozen=True, kw_only=True)
class Locations:
    images: Path
    boxes: Path | None = None
    masks: Path | None = None
    only: Path | None = None  # a list of image names


class Pairing:
    """`frames` has the images whose labels are sound, and `faults` a message for each other."""

    def __init__(
        self, where: Locations, box_format: str | None, box_classes: ClassNames | None, suffix: str
    ) -> None:
        self.faults: list[str] = []
        self._where, self._box_classes = where, box_classes
        mask_files = files_in(where.masks, [".png"]) if where.masks else []
        if suffix:
            mask_files = [path for path in mask_files if path.stem.endswith(suffix)]
        photos = sorted(set(files_in(where.images, IMAGE_SUFFIXES)) - set(mask_files))
        self._index = ImageIndex(where.images, photos)
        self._wanted = dict.fromkeys(self._listed(where.only) if where.only else self._index.paths)
        self._boxes: dict[str, ImageBoxes] = {}
        self._masks: dict[str, Path] = {}
        self._suffix = suffix
        if where.boxes and box_classes:
            self._read_boxes(BoxFiles.find(where.boxes, box_format, box_classes.given))
        for path in mask_files:
            name = path.relative_to(where.masks or "").with_suffix("").as_posix()
            self._attach(self._masks, name.removesuffix(suffix), str(path), path)
        self.frames = []
        for key in sorted(self._wanted):
            with self._noting():
                self.frames.append(self._frame(key))

    @contextmanager
    def _noting(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.faults.append(str(error))

    def _listed(self, path: Path) -> Iterator[str]:
        for number, line in enumerate(InputFile.on_disk(path).read_text().splitlines(), start=1):
            if line.strip():
                with self._noting():
                    yield self._index.find(line.strip(), f"{path}, line {number}")

    def _attach(self, labels: dict, name: str, place: str, label: object) -> None:
        try:
            key = self._index.find(name, place)
        except InputError as error:
            # With a list of images to use, labels of others are to be expected.
            if not (self._where.only and isinstance(error, AbsentImageError)):
                self.faults.append(str(error))
            return
        if labels.setdefault(key, label) is not label:
            self.faults.append(f"{place}: {self._index.paths[key]} already has such labels")

    def _read_boxes(self, files: BoxFiles) -> None:
        for path in files.files:
            with self._noting():
                for image in files.read(path):
                    self._attach(self._boxes, image.image_name, image.place, image)
        unlabelled = [key for key in self._wanted if key not in self._boxes]
        if files.lists_images:
            # Training and test images often share a folder, and each file lists its own.
            for key in unlabelled:
                del self._wanted[key]
                if self._where.only:
                    self.faults.append(f"{self._where.only}: {key} is not in {files.root}")
        elif unlabelled and not self.faults:
            message = (
                f"{len(unlabelled)} of {len(self._wanted)} images, such as {unlabelled[0]}, have "
                f"no file in {files.root}, and count as holding no objects."
            )
            print_log(message, "current", logging.WARNING)

    def _frame(self, key: str) -> dict:
        path = self._index.paths[key]
        size = read_image_size(path)
        folder, _, _ = key.rpartition("/")
        frame = dict(
            img_id=key, img_path=str(path), width=size[0], height=size[1], group=folder or key
        )
        if self._where.masks:
            if key not in self._masks:
                raise InputError(
                    f"{path}: has no mask {key}{self._suffix}.png in {self._where.masks}. If the "
                    "masks' names end differently, set mask_suffix."
                )
            frame["seg_map_path"] = str(self._masks[key])
        if self._where.boxes:
            labels = self._boxes.get(key, ImageBoxes(key, key))
            if labels.stated_size not in (None, size):
                raise InputError(
                    "{}: labelled at {}x{}, but {} is {}x{} when upright".format(
                        labels.place, *labels.stated_size or size, path, *size
                    )
                )
            instances = (self._instance(box, size, labels.normalised) for box in labels.boxes)
            frame["instances"] = [instance for instance in instances if instance]
        return frame

    def _instance(self, box: LabelledBox, size: Size, normalised: bool) -> dict | None:
        label = None
        if box.class_name is not None and self._box_classes:
            if self._box_classes.is_background(box.class_name):
                return None
            label = self._box_classes.label(box.class_name, box.place)
        limits = size * 2
        corners = [v * (s if normalised else 1) for v, s in zip(box.corners, limits, strict=True)]
        if corners[0] > size[0] or corners[1] > size[1] or min(corners[2:]) < 0:
            raise InputError(
                f"{box.place}: the box {corners} lies outside the {size[0]}x{size[1]} image"
            )
        x1, y1, x2, y2 = (min(max(v, 0.0), s) for v, s in zip(corners, limits, strict=True))
        if x1 == x2 or y1 == y2:  # a stray click
            return None
        return dict(
            bbox=[x1, y1, x2, y2],
            bbox_label=ANY_CLASS if label is None else label,
            ignore_flag=box.ignored or label is None,
        )
