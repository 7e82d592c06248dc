"""A whole dataset as a tool exports it: where its images and labels lie, for each split."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from mmxconn.datasets.formats.boxes.format_of import format_of_file
from mmxconn.datasets.formats.input_files import InputFile
from mmxconn.datasets.formats.yolo.description import (
    SPLIT_KEYS,
    YAML_SUFFIXES,
    YoloDescription,
    labels_folder,
)
from mmxconn.errors import InputError

_MASK_CLASSES = "_classes.csv"  # Roboflow's, beside NAME.jpg and NAME_mask.png
# The images and the labels in a split's folder
_LAYOUTS = (
    (".", "_annotations.coco.json"),  # Roboflow
    ("images", "labels"),  # YOLO
    ("images", "annotations.xml"),  # CVAT
    ("images", "annotations"),
    ("image_2", "label_2"),  # KITTI
    ("JPEGImages", "Annotations"),  # Pascal VOC
)
_SPLIT_FOLDERS = {**SPLIT_KEYS, "training": "train", "testing": "test"}
_LABEL_SUFFIXES = (".xml", ".json", ".txt")


@dataclass(frozen=True, kw_only=True)
class Part:
    split: str | None
    images: Path
    labels: Path
    only: Path | None = None  # a list of image names


@dataclass(frozen=True, kw_only=True)
class Export:
    parts: list[Part]
    description: YoloDescription | None = None
    mask_suffix: str = ""  # where the labels are mask files
    skipped: list[str] = field(default_factory=list)


def find_export(path: Path) -> Export:
    """`path` is a YOLO dataset's YAML file, or an export's folder."""
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if path.is_file() and path.suffix.lower() in YAML_SUFFIXES:
        return _from_yaml(YoloDescription.read(path))
    if not path.is_dir():
        raise InputError(
            f"{path}: expected a YOLO dataset's YAML file, or the folder of an export (unzip it "
            "first). A file of labels goes into `boxes`, beside `images`."
        )
    usual = [each for each in (path / "data.yaml", path / "dataset.yaml") if each.is_file()]
    files = usual[:1] or sorted(each for end in YAML_SUFFIXES for each in path.glob(f"[!.]*{end}"))
    described = [each for each in map(YoloDescription.read, files) if each.entries()]
    if len(described) > 1:
        raise InputError(f"{path}: give one of {[each.path.name for each in described]} as `data`")
    return _from_yaml(described[0]) if described else _from_folders(path)


def _from_yaml(description: YoloDescription) -> Export:
    parts: list[Part] = []
    skipped = []
    for split, entry in sorted(description.entries(), key=lambda pair: pair[0] != "train"):
        place = description.locate(entry)
        part = _yolo_part(split, place, description) if place else None
        if part is None or not _holds_labels(part.labels):
            cause = f"has no labels in {part.labels}" if part else "was not found"
            fault = f"{description.path}: {split}: {entry} {cause}"
            # Roboflow lists splits that are empty, and benchmarks keep their test labels.
            if split == "train":
                raise InputError(fault)
            skipped.append(fault)
        # YOLO requires `val`, so people who have none repeat `train` there.
        elif all((each.images, each.only) != (part.images, part.only) for each in parts):
            parts.append(part)
    if not parts:
        raise InputError(f"{description.path}: expected `train`, with the images' folder or list")
    return Export(parts=parts, description=description, skipped=skipped)


def _yolo_part(split: str, place: Path, description: YoloDescription) -> Part:
    if place.is_dir():
        images, only = place / "images" if (place / "images").is_dir() else place, None
    else:
        images, only = _folder_of_list(place, description), place
    images = Path(os.path.normpath(images))
    labels = labels_folder(images)
    return Part(split=split, images=images, labels=labels if labels.is_dir() else images, only=only)


def _folder_of_list(path: Path, description: YoloDescription) -> Path:
    """The folder that holds all of the listed images."""
    lines = filter(None, map(str.strip, InputFile.on_disk(path).read_text().splitlines()))
    examples = {line.replace("\\", "/").rpartition("/")[0]: line for line in lines}
    folders = []
    for line in examples.values():
        image = path.parent / line if (path.parent / line).exists() else description.locate(line)
        if image is None:
            raise InputError(f"{path}: its image {line!r} was not found")
        folders.append(os.path.normpath(image.parent))
    return Path(os.path.commonpath(folders or [str(path.parent)]))


def _holds_labels(path: Path) -> bool:
    files = [path] if path.is_file() else path.rglob("[!.]*")
    candidates = (each for each in files if each.suffix.lower() in _LABEL_SUFFIXES)
    return any(each.is_file() and format_of_file(each) for each in candidates)


def _from_folders(root: Path) -> Export:
    folders: list[tuple[str | None, Path]] = [
        (_SPLIT_FOLDERS[each.name.lower()], each)
        for each in sorted(root.iterdir())
        if each.name.lower() in _SPLIT_FOLDERS and each.is_dir()
    ]
    parts, skipped = [], []
    has_masks = any((each / _MASK_CLASSES).is_file() for each in (root, *dict(folders).values()))
    for split, folder in folders or [(None, root)]:
        layouts = ((folder / images, folder / labels) for images, labels in _LAYOUTS)
        images, labels = next(
            (pair for pair in layouts if all(map(Path.exists, pair))), (folder, folder)
        )
        if not has_masks and not _holds_labels(labels):
            skipped.append(f"{folder}: has no labels")
            continue
        lists = {name: folder / "ImageSets/Main" / f"{name}.txt" for name in SPLIT_KEYS}  # VOC's
        parts += [
            Part(split=SPLIT_KEYS[name], images=images, labels=labels, only=path)
            for name, path in lists.items()
            if split is None and lists["train"].is_file() and path.is_file()
        ] or [Part(split=split, images=images, labels=labels)]
    if not any(part.split in (None, "train") for part in parts):
        raise InputError(
            f"{root}: expected a data.yaml, or labelled images in a folder such as train/. For "
            "another layout, give `images` with `boxes` or `masks`."
        )
    return Export(parts=parts, mask_suffix="_mask" * has_masks, skipped=skipped)
