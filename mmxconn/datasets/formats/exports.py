"""A whole dataset as a tool exports it: where its images and labels lie, for each split."""

import os
from dataclasses import dataclass, field, replace
from pathlib import Path

from mmxconn.datasets.formats.boxes.format_of import format_of_file, is_split_list
from mmxconn.datasets.formats.file_names import walk
from mmxconn.datasets.formats.input_files import InputFile
from mmxconn.datasets.formats.yolo.description import YAML_SUFFIXES, YoloDescription, labels_folder
from mmxconn.datasets.splits.named import split_in_name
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
_FOLDERS_OF_LISTS = ("ImageSets/Main", ".")  # VOC's, Darknet's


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
    training_fault: str | None = None  # why it can be tested on, but not trained on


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
    return _from_yaml(described[0]) if described else _from_coco(path) or _from_folders(path)


def _from_yaml(description: YoloDescription) -> Export:
    parts: list[Part] = []
    skipped, training_fault = [], None
    for split, entry in sorted(description.entries(), key=lambda pair: pair[0] != "train"):
        place = description.locate(entry)
        part = _yolo_part(split, place, description) if place else None
        if part is None or not _holds_labels(part.labels):
            cause = f"has no labels in {part.labels}" if part else "was not found"
            fault = f"{description.path}: {split}: {entry} {cause}"
            # Roboflow lists splits that are empty, and benchmarks keep their test labels.
            if split == "train":
                training_fault = training_fault or fault
            else:
                skipped.append(fault)
        # YOLO requires `val`, so people who have none repeat `train` there.
        elif all((each.images, each.only) != (part.images, part.only) for each in parts):
            parts.append(part)
    if training_fault and all(part.split == "train" for part in parts):
        raise InputError(training_fault)
    if not parts:
        raise InputError(f"{description.path}: expected `train`, with the images' folder or list")
    return Export(
        parts=parts, description=description, skipped=skipped, training_fault=training_fault
    )


def _yolo_part(split: str, place: Path, description: YoloDescription) -> Part:
    if place.is_dir():
        images = place / "images" if (place / "images").is_dir() else place
    else:
        images = _folder_of_list(place, description)
    only = None if place.is_dir() else place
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
    return any(format_of_file(Path(each)) for each in (walk(path) if path.is_dir() else [path]))


def _from_coco(root: Path) -> Export | None:
    """A file for each split, as in COCO itself: `annotations/instances_NAME.json` is for `NAME/`
    or `images/NAME/`. Else `train.json` and the others share `images/`."""
    own, shared, skipped = [], [], []
    for labels in sorted([*root.glob("[!.]*.json"), *root.glob("[Aa]nnotations/[!.]*.json")]):
        name = labels.stem.removeprefix("instances_")
        split = split_in_name(name)
        if (split or name != labels.stem) and format_of_file(labels) == "coco":
            if images := next(filter(Path.is_dir, [root / name, root / "images" / name]), None):
                own.append(Part(split=split, images=images, labels=labels))
            else:
                skipped.append(f"{labels}: its images' folder {name} was not found")
                shared.append(Part(split=split, images=root / "images", labels=labels))
    if own:
        return Export(parts=own, skipped=skipped)
    return Export(parts=shared) if shared and (root / "images").is_dir() else None


def _from_folders(root: Path) -> Export:
    named = [each for each in sorted(root.iterdir()) if split_in_name(each.name) and each.is_dir()]
    found = {folder: _part_in(folder, split_in_name(folder.name)) for folder in named}
    parts = [part for part in found.values() if part]
    skipped = [f"{folder}: has no labels" for folder, part in found.items() if not part]
    fault = None
    if not any(part.split == "train" for part in parts):
        if whole := _part_in(root, None):
            lists = _split_lists(root).items()
            parts, skipped = [replace(whole, split=s, only=o) for s, o in lists] or [whole], []
        else:
            fault = (
                f"{root}: expected a data.yaml, or labelled images in a folder such as train/. "
                "For another layout, give `images` with `boxes` or `masks`."
            )
            if not parts:
                raise InputError(fault)
    has_masks = (parts[0].labels / _MASK_CLASSES).is_file()
    return Export(
        parts=parts, mask_suffix="_mask" * has_masks, skipped=skipped, training_fault=fault
    )


def _part_in(folder: Path, split: str | None) -> Part | None:
    layouts = ((folder / images, folder / labels) for images, labels in _LAYOUTS)
    images, labels = next((pair for pair in layouts if all(map(Path.exists, pair))), (folder,) * 2)
    is_labelled = (labels / _MASK_CLASSES).is_file() or _holds_labels(labels)
    return Part(split=split, images=images, labels=labels) if is_labelled else None


def _split_lists(root: Path) -> dict[str, Path]:
    for folder in _FOLDERS_OF_LISTS:
        lists = filter(is_split_list, sorted((root / folder).glob("*.txt")))
        # In this order, 'trainval' stands in for 'train' only where that is absent.
        by_split = {split_in_name(path.stem) or "train": path for path in reversed(list(lists))}
        if "train" in by_split and len(by_split) > 1:
            return dict(sorted(by_split.items(), key=lambda pair: pair[0] != "train"))
    return {}
