"""COCO's JSON format for ground truth, with CityPersons' extra fields."""

from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from mmxconn.datasets.formats.boxes.box_tables import (
    GroundTruth,
    ImageId,
    check_boxes,
    visible_share,
)
from mmxconn.datasets.formats.input_files import InputFile
from mmxconn.datasets.formats.json_entries import Entries
from mmxconn.datasets.formats.shapes import outlines
from mmxconn.errors import InputError


def read_coco_ground_truth(path: Path) -> GroundTruth:
    """Read boxes; `iscrowd` or `ignore` makes one an ignore region. Images are sorted by id."""
    return read_coco(path)[0]


def read_coco_names(path: Path) -> list[str]:
    """In the order of their ids, without the empty parent category that Roboflow adds."""
    used = set()

    def without_annotations(entry: dict) -> dict | None:
        used.add(str(entry.get("category_id")))
        return None if "category_id" in entry else entry

    content = _read_content(path, without_annotations)
    categories = Entries(content["categories"], f"{path}, categories")
    names, ids = categories.values("name"), categories.unique_ids()
    parents = [entry.get("supercategory") for entry in categories.entries]
    return [
        str(names[row])
        for row in sorted(range(len(ids)), key=lambda row: (isinstance(ids[row], str), ids[row]))
        if str(ids[row]) in used or names[row] not in parents[:row] + parents[row + 1 :]
    ]


def read_coco_ids(path: Path) -> tuple[dict[int | str, str], dict[str, int | str]]:
    """Each image id's file name, and each category name's id."""
    content = _read_content(path, lambda entry: None if "category_id" in entry else entry)
    images = Entries(content["images"], f"{path}, images")
    categories = Entries(content["categories"], f"{path}, categories")
    # Of two categories with one name, the first is the empty parent that Roboflow adds.
    return (
        dict(zip(images.unique_ids(), map(str, images.values("file_name")), strict=True)),
        dict(zip(map(str, categories.values("name")), categories.unique_ids(), strict=True)),
    )


def _read_content(path: Path, object_hook: Any) -> dict:
    content = InputFile.on_disk(path).read_json(object_hook)
    if not isinstance(content, dict) or not content.get("images") or not content.get("categories"):
        raise InputError(
            f"{path}: not COCO ground truth, which is an object that lists 'images', "
            "'categories' and 'annotations'"
        )
    return content


def read_coco(
    path: Path, *, with_outlines: bool = False, crowds: str | None = None
) -> tuple[GroundTruth, list[bytes]]:
    """The boxes, and an outline for each if asked. `crowds` is "ignore", "objects", or None to
    go by the tool that wrote the file."""
    content = _read_content(path, partial(_tidied, with_outlines, crowds))
    images = Entries(content["images"], f"{path}, images")
    categories = Entries(content["categories"], f"{path}, categories")
    annotations = Entries(content.get("annotations") or [], f"{path}, annotations")

    name_of = {
        image_id: str(image.get("file_name") or image.get("im_name") or "")
        for image_id, image in zip(images.unique_ids(), images.entries, strict=True)
    }
    size_of = dict(zip(name_of, map(_stated_size, images.entries), strict=True))
    image_ids = sorted(name_of, key=lambda image_id: (isinstance(image_id, str), image_id))
    category_ids = categories.unique_ids()
    shapes = [entry.get("segmentation", b"") for entry in annotations.entries]
    for row, shape in enumerate(shapes):
        if isinstance(shape, Exception):
            raise InputError(f"{annotations.locate(row)}: its outline can't be read: {shape!r}")
    boxes = annotations.numbers("bbox", width=4)
    check_boxes(boxes, annotations.locate)
    labels = annotations.indices("category_id", category_ids, "the file's categories")
    truth = GroundTruth(
        source=str(path),
        image_ids=image_ids,
        image_names=[name_of[image_id] for image_id in image_ids],
        image_sizes=[size_of[image_id] for image_id in image_ids],
        class_names=_class_names(categories, category_ids, labels),
        category_ids=category_ids,
        images=annotations.indices("image_id", image_ids, "the file's images"),
        boxes=boxes,
        labels=labels,
        ignored=(annotations.numbers("iscrowd", default=0) != 0)
        | (annotations.numbers("ignore", default=0) != 0),
        visibility=_visibility(annotations, boxes),
    )
    return truth, shapes


def _tidied(with_outlines: bool, crowds: str | None, entry: dict) -> dict:
    """Done as each entry is parsed: as lists, outlines take five times the memory of all else."""
    if "category_id" not in entry:
        return entry
    entry.pop("keypoints", None)
    segmentation, attributes = entry.pop("segmentation", None), entry.pop("attributes", None)
    attributes = attributes if isinstance(attributes, dict) else {}
    # CVAT, known by its attributes, calls every object a crowd that was drawn with a brush.
    is_brushed = "occluded" in attributes and isinstance(segmentation, dict)
    if crowds == "objects" or (is_brushed and crowds is None):
        entry.pop("iscrowd", None)
    try:
        if attributes.get("rotation") and not segmentation:  # CVAT's box is the one before turning
            x, y, width, height = map(float, entry.pop("bbox"))
            degrees = float(attributes["rotation"])
            points = outlines.rectangle_points(x, y, x + width, y + height, degrees)
            entry["bbox"] = [*points.min(axis=0), *np.ptp(points, axis=0)]
        if segmentation and (with_outlines or not entry.get("bbox")):
            entry["segmentation"] = outline = outlines.from_coco(segmentation)
            entry["bbox"] = entry.get("bbox") or outlines.coco_box(outline)
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        entry["segmentation"] = error  # raised once the entry's place is known
    return entry


def _class_names(categories: Entries, ids: list[ImageId], labels: np.ndarray) -> list[str]:
    """Roboflow adds a parent category without boxes, often with the name of the real one."""
    names = [str(name) for name in categories.values("name")]
    used, counts = set(labels.tolist()), Counter(names)
    return [
        name if label in used or counts[name] == 1 else f"{name} (category {ids[label]})"
        for label, name in enumerate(names)
    ]


def _stated_size(image: dict) -> tuple[int, int] | None:
    try:
        width, height = int(float(image["width"])), int(float(image["height"]))
    except (KeyError, TypeError, ValueError, OverflowError):
        return None
    return (width, height) if width > 0 and height > 0 else None


def _visibility(annotations: Entries, boxes: np.ndarray) -> np.ndarray:
    if not any("vis_ratio" in entry or "vis_bbox" in entry for entry in annotations.entries):
        return np.full(len(boxes), np.nan)
    ratios = annotations.numbers("vis_ratio", default=np.nan)
    visible_boxes = annotations.numbers("vis_bbox", width=4, default=[np.nan] * 4)
    shares = visible_share(boxes, visible_boxes)
    # The stated ratio wins, as in the official script; an all-zero box adds that 1 is 'unoccluded'.
    return np.where(np.isnan(ratios) | ((ratios >= 1) & np.isinf(shares)), shares, ratios)
