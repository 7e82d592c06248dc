"""Pairs a folder of images with its boxes and masks, noting every file that doesn't fit."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from mmxconn.console.progress import progress
from mmxconn.datasets.contents import once_per_file
from mmxconn.datasets.folder.labels import Labels
from mmxconn.datasets.folder.locations import Locations
from mmxconn.datasets.folder.mask_files import find_mask_files
from mmxconn.datasets.folder.objects import Objects
from mmxconn.datasets.formats.boxes.image_boxes import ImageBoxes, Size
from mmxconn.datasets.formats.file_names import (
    IMAGE_SUFFIXES,
    AbsentImageError,
    ImageIndex,
    files_in,
    name_key,
    walk,
)
from mmxconn.datasets.formats.images import read_image_size
from mmxconn.datasets.formats.input_files import InputFile
from mmxconn.datasets.formats.json_entries import some_of
from mmxconn.datasets.listing import Findings
from mmxconn.errors import InputError
from mmxconn.names import printable

_CITYSCAPES_SUFFIX = "_leftImg8bit"
_NAMES_OF_A_KIND = 10


class Pairing:
    """`frames` gives the images whose labels are sound, and `findings` a fault for each other."""

    def __init__(
        self, where: Locations, labels: Labels, findings: Findings, videos: Collection[Path] = ()
    ) -> None:
        self.faults, self._warnings = findings.faults, findings.warnings
        self._facts = findings.facts
        self._where, self._labels = where, labels
        mask_files = find_mask_files(where)
        self._has_outlines = mask_files is None
        self._index = self._find_images(set(mask_files or ()))
        self._wanted = dict.fromkeys(self._listed(where.only) if where.only else self._index.paths)
        self._used = [*videos, *self._index.paths.values(), *(mask_files or ())]
        self._boxes: dict[str, ImageBoxes] = {}
        self._outlines: dict[str, ImageBoxes] = {}
        self._masks: dict[str, Path] = {}
        self._box_objects = Objects(labels.boxes) if labels.boxes and where.boxes else None
        self._mask_objects = Objects(labels.masks) if labels.masks and self._has_outlines else None
        is_one_source = self._has_outlines and where.boxes == where.masks
        if where.boxes:
            self._boxes = self._read_objects(where.boxes, with_outlines=is_one_source)
        if where.masks and self._has_outlines:
            self._outlines = (
                dict(self._boxes) if is_one_source else self._read_objects(where.masks, True)
            )
        elif where.masks:
            self._pair_masks(where.masks, mask_files or [])
        self._name_skipped_files()

    def frames(self) -> Iterator[dict]:
        with once_per_file("size", self._where.images, read_image_size) as size_of:
            for key in progress(sorted(self._wanted), "Reading images' sizes"):
                try:
                    width, height = size_of(self._index.paths[key])
                    yield self._frame(key, (int(width), int(height)))
                except InputError as error:
                    self.faults.append(str(error))
        for task, objects in (("det", self._box_objects), ("seg", self._mask_objects)):
            labels = (
                [label for label in objects.labels.values() if label is not None] if objects else []
            )
            self._facts.setdefault(f"{task} labels in the files", []).extend(labels)

    def _find_images(self, masks: set[Path]) -> ImageIndex:
        where = self._where
        if where.images.is_file():
            raise InputError(f"{where.images}: with labels, `images` must be a folder of images")
        photos = files_in(where.images, IMAGE_SUFFIXES)
        if masks or where.image_suffix:
            photos = [p for p in photos if p not in masks and p.stem.endswith(where.image_suffix)]
        is_cityscapes = photos and all(p.stem.endswith(_CITYSCAPES_SUFFIX) for p in photos)
        self._image_suffix = where.image_suffix or (_CITYSCAPES_SUFFIX if is_cityscapes else "")
        return ImageIndex(where.images, photos)

    def _name_skipped_files(self) -> None:
        where = self._where
        used = {*self._used, where.only, *self._labels.layout.label_paths()}
        names = {os.path.abspath(path) for path in used if path}
        skipped = defaultdict(list)
        for folder in dict.fromkeys([where.images, where.boxes, where.masks]):
            for file in walk(folder.absolute()) if folder and folder.is_dir() else ():
                if (path := os.path.abspath(file)) not in names:
                    names.add(path)
                    skipped[folder, Path(path).suffix.lower()].append(os.path.relpath(path, folder))
        for (folder, _), files in skipped.items():
            self._warn_of(files, f"{folder}: skipped, as not among this dataset's images or labels")

    def _warn_of(self, names: list[str], message: str) -> None:
        if names:
            more = len(names) - _NAMES_OF_A_KIND
            listed = ", ".join(names[:_NAMES_OF_A_KIND]) + f" and {more} more" * (more > 0)
            self._warnings.append(printable(f"{message}: {listed}"))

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
            if self.faults[-1:] != [str(error)]:  # a whole folder's fault comes with each file
                self.faults.append(str(error))

    def _listed(self, path: Path) -> Iterator[str]:
        for number, line in enumerate(InputFile.on_disk(path).read_text().splitlines(), start=1):
            if line.strip():
                with self._noting():
                    yield self._find(line.strip(), f"{path}, line {number}", is_stem=False)

    def _find(self, name: str, place: str, is_stem: bool) -> str:
        """The stem `a.png` is that of `a.png.jpg` if there is one, and else names `a.png`."""
        if self._image_suffix and not name_key(name).endswith(self._image_suffix):
            name = name_key(name) + self._image_suffix
        for each in (f"{name}.jpg",) if is_stem else (name, f"{name}.jpg"):
            with suppress(AbsentImageError):
                return self._index.find(each, place)
        return self._index.find(name, place)

    def _attach(self, labels: dict, name: str, place: str, label: object, is_stem: bool) -> None:
        try:
            key = self._find(name, place, is_stem)
        except InputError as error:
            # With a list of images to use, labels of others are to be expected.
            if not (self._where.only and isinstance(error, AbsentImageError)):
                self.faults.append(str(error))
            return
        if labels.setdefault(key, label) is not label:
            self.faults.append(f"{place}: {self._index.paths[key]} already has such labels")

    def _pair_masks(self, folder: Path, paths: list[Path]) -> None:
        for path in paths:
            name = path.relative_to(folder).with_suffix("").as_posix()
            name = name.removesuffix(self._where.mask_suffix)
            self._attach(self._masks, name, str(path), path, is_stem=True)
        self._used += filter(None, map(_instances_beside, paths))
        if self._masks:
            self._leave_out_unlabelled_folders(self._masks, "masks")
        elif self._wanted:
            held = [file.name for file in files_in(folder)]
            raise InputError(
                f"{self._index.paths[next(iter(self._wanted))]}: has no mask in {folder}, nor has "
                f"any other image. The folder holds {some_of(held) or 'nothing'}. If names end "
                "differently, set mask_suffix and image_suffix to what each has beyond the other."
            )

    def _read_objects(self, root: Path, with_outlines: bool) -> dict[str, ImageBoxes]:
        files = self._labels.files(root, with_outlines)
        self._used += files.files
        found: dict[str, ImageBoxes] = {}
        for path in progress(files.files, "Reading labels"):
            with self._noting():
                for image in files.read(path):
                    self._attach(
                        found, image.image_name, image.place, image, not files.names_images
                    )
        if with_outlines and not self.faults:
            has_outline = {bool(box.outline) for image in found.values() for box in image.boxes}
            if has_outline == {False}:
                raise InputError(f"{root}: has only boxes, and no outlines to draw masks from")
        self._warn_of([each for image in found.values() for each in image.skipped], "Skipped")
        if files.yolo:
            self._used += files.yolo.name_files
            self._warnings += files.yolo.warnings
            self._facts.setdefault("numbered names", []).extend(
                files.yolo.needed_names(found.values())
            )
        lists_images = files.lists_images
        if not lists_images:
            self._leave_out_unlabelled_folders(found, "outlines" if with_outlines else "boxes")
        unlabelled = [key for key in self._wanted if key not in found]
        if lists_images:
            # Training and test images often share a folder, and each file lists its own.
            for key in unlabelled:
                del self._wanted[key]
                if self._where.only:
                    self.faults.append(f"{self._where.only}: {key} is not in {root}")
            names = [self._index.paths[key].name for key in unlabelled]
            self._warn_of(names, f"{self._where.images}: skipped, as not labelled in {root}")
        elif unlabelled and not self.faults:
            self._warnings.append(
                f"{len(unlabelled)} of {len(self._wanted)} images, such as {unlabelled[0]}, have "
                f"no file in {root}, and count as holding no objects."
            )
        return found

    def _frame(self, key: str, size: Size) -> dict:
        where, path = self._where, self._index.paths[key]
        frame = dict(img_id=where.prefix + key, img_path=str(path), width=size[0], height=size[1])
        if where.split:
            frame["split"] = where.split
        if self._mask_objects:
            frame["outlines"] = self._mask_objects.outlines(
                self._take(self._outlines, key, size), size
            )
        elif where.masks:
            if key not in self._masks:
                name = f"{key.removesuffix(self._image_suffix)}{where.mask_suffix}"
                raise InputError(f"{path}: has no mask {name} in {where.masks}")
            frame["seg_map_path"] = str(self._masks[key])
            if beside := _instances_beside(self._masks[key]):
                frame["instance_map_path"] = str(beside)
        if self._box_objects:
            frame["instances"] = self._box_objects.instances(
                self._take(self._boxes, key, size), size
            )
        return frame

    def _take(self, labels: dict[str, ImageBoxes], key: str, size: Size) -> ImageBoxes:
        image = labels.pop(key, None) or ImageBoxes(key, key)
        if image.stated_size not in (None, size):
            raise InputError(
                "{}: labelled at {}x{}, but {} is {}x{} when upright".format(
                    image.place, *image.stated_size or size, self._index.paths[key], *size
                )
            )
        return image


def _instances_beside(mask: Path) -> Path | None:
    """As in Cityscapes."""
    start, _, ending = mask.name.rpartition("_")
    if ending not in ("labelIds.png", "labelTrainIds.png"):
        return None
    path = mask.with_name(f"{start}_instanceIds.png")
    return path if path.is_file() else None
