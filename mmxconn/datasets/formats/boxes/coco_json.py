"""COCO's JSON format for ground truth, with CityPersons' extra fields."""

from collections import Counter
from pathlib import Path

import numpy as np

from mmxconn.datasets.formats.boxes.box_tables import (
    GroundTruth,
    ImageId,
    check_boxes,
    visible_share,
)
from mmxconn.datasets.formats.input_files import InputFile
from mmxconn.datasets.formats.json_entries import Entries
from mmxconn.errors import InputError


def read_coco_ground_truth(path: Path) -> GroundTruth:
    """Read boxes; `iscrowd` or `ignore` makes one an ignore region. Images are sorted by id."""
    content = InputFile.on_disk(path).read_json(_without_outline)
    if not isinstance(content, dict) or not content.get("images") or not content.get("categories"):
        raise InputError(
            f"{path}: not COCO ground truth, which is an object that lists 'images', "
            "'categories' and 'annotations'"
        )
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
    boxes = annotations.numbers("bbox", width=4)
    check_boxes(boxes, annotations.locate)
    labels = annotations.indices("category_id", category_ids, "the file's categories")
    return GroundTruth(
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


def _without_outline(entry: dict) -> dict:
    """Dropped as each entry is parsed: outlines would take five times the memory of all else."""
    entry.pop("segmentation", None)
    entry.pop("keypoints", None)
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
