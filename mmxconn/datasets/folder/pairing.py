"""Pairs a folder of images with its boxes and masks, noting every file that doesn't fit."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from mmxconn.datasets.contents import once_per_file, progress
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
from mmxconn.datasets.formats.json_entries import some_of
from mmxconn.datasets.listing import Findings
from mmxconn.errors import InputError


@dataclass(frozen=True, kw_only=True)
class Locations:
    images: Path
    boxes: Path | None = None
    masks: Path | None = None
    only: Path | None = None  # a list of image names


class Pairing:
    """`frames` gives the images whose labels are sound, and `findings` a fault for each other."""

    def __init__(
        self,
        where: Locations,
        box_format: str | None,
        box_classes: ClassNames | None,
        suffix: str,
        findings: Findings,
    ) -> None:
        self.faults, self._warnings = findings.faults, findings.warnings
        self._where, self._box_classes = where, box_classes
        mask_files = files_in(where.masks, [".png"]) if where.masks else []
        if suffix:
            mask_files = [path for path in mask_files if path.stem.endswith(suffix)]
        photos = files_in(where.images, IMAGE_SUFFIXES)
        if masks := set(mask_files):
            photos = [path for path in photos if path not in masks]
        self._index = ImageIndex(where.images, photos)
        self._wanted = dict.fromkeys(self._listed(where.only) if where.only else self._index.paths)
        self._boxes: dict[str, ImageBoxes] = {}
        self._masks: dict[str, Path] = {}
        self._suffix = suffix
        self._labels: dict[str | None, int] = {None: ANY_CLASS}
        if where.boxes and box_classes:
            self._read_boxes(BoxFiles.find(where.boxes, box_format, box_classes.given))
        for path in mask_files:
            name = path.relative_to(where.masks or "").with_suffix("").as_posix()
            self._attach(self._masks, name.removesuffix(suffix), str(path), path)
        if self._masks:
            self._leave_out_unlabelled_folders(self._masks, "masks")

    def frames(self) -> Iterator[dict]:
        with once_per_file("size", self._where.images, read_image_size) as size_of:
            for key in progress(sorted(self._wanted), "Reading images' sizes"):
                try:
                    width, height = size_of(self._index.paths[key])
                    yield self._frame(key, (int(width), int(height)))
                except InputError as error:
                    self.faults.append(str(error))

    def _leave_out_unlabelled_folders(self, labelled: Collection[str], what: str) -> None:
        """A folder without a single label file hasn't been labelled; it isn't free of objects."""
        folders = {key.rpartition("/")[0] for key in labelled}
        left_out = [key for key in self._wanted if key.rpartition("/")[0] not in folders]
        for key in left_out:
            del self._wanted[key]
        if left_out:
            names = list(dict.fromkeys(key.rpartition("/")[0] or "." for key in left_out))
            self._warnings.append(
                f"{self._where.images}: {len(left_out)} images are left out, since no image in "
                f"their folder has {what}: {some_of(names)}."
                + " Give an image an empty label file if it holds no objects."
                * (what == "boxes")
            )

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
        for path in progress(files.files, "Reading boxes"):
            with self._noting():
                for image in files.read(path):
                    self._attach(self._boxes, image.image_name, image.place, image)
        if not files.lists_images:
            self._leave_out_unlabelled_folders(self._boxes, "boxes")
        unlabelled = [key for key in self._wanted if key not in self._boxes]
        if files.lists_images:
            # Training and test images often share a folder, and each file lists its own.
            for key in unlabelled:
                del self._wanted[key]
                if self._where.only:
                    self.faults.append(f"{self._where.only}: {key} is not in {files.root}")
        elif unlabelled and not self.faults:
            self._warnings.append(
                f"{len(unlabelled)} of {len(self._wanted)} images, such as {unlabelled[0]}, have "
                f"no file in {files.root}, and count as holding no objects."
            )

    def _frame(self, key: str, size: Size) -> dict:
        path = self._index.paths[key]
        frame = dict(img_id=key, img_path=str(path), width=size[0], height=size[1])
        if self._where.masks:
            if key not in self._masks:
                raise InputError(
                    f"{path}: has no mask {key}{self._suffix}.png in {self._where.masks}. If the "
                    "masks' names end differently, set mask_suffix."
                )
            frame["seg_map_path"] = str(self._masks[key])
        if self._where.boxes:
            labels = self._boxes.pop(key, None) or ImageBoxes(key, key)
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
        if box.class_name not in self._labels and self._box_classes:
            if self._box_classes.is_background(str(box.class_name)):
                return None
            label = self._box_classes.label(str(box.class_name), box.place)
            self._labels[box.class_name] = ANY_CLASS if label is None else label
        label = self._labels[box.class_name]
        (x1, y1, x2, y2), (width, height) = box.corners, size
        if normalised:
            x1, y1, x2, y2 = x1 * width, y1 * height, x2 * width, y2 * height
        if x1 < 0 or y1 < 0 or x2 > width or y2 > height:
            if x1 > width or y1 > height or x2 < 0 or y2 < 0:
                raise InputError(
                    f"{box.place}: the box {[x1, y1, x2, y2]} lies outside the {width}x{height} "
                    "image"
                )
            x1, y1, x2, y2 = max(x1, 0), max(y1, 0), min(x2, width), min(y2, height)
        if x1 == x2 or y1 == y2:  # a stray click
            return None
        return dict(
            bbox=[x1, y1, x2, y2], bbox_label=label, ignore_flag=box.ignored or label == ANY_CLASS
        )
