"""COCO's JSON format for detections, which is also CityPersons'."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from mmxconn.datasets.formats.boxes.box_tables import (
    PERSON_NAMES,
    Detections,
    GroundTruth,
    check_boxes,
)
from mmxconn.datasets.formats.file_names import NameIndex, name_key
from mmxconn.datasets.formats.input_files import InputFile
from mmxconn.datasets.formats.json_entries import Entries, some_of
from mmxconn.errors import InputError


def read_coco_results(path: Path, ground_truth: GroundTruth) -> Detections:
    """Read a list of `{image_id, category_id, bbox, score}`. An empty file is an empty list."""
    content = InputFile.on_disk(path).read_json()
    lists = content if isinstance(content, dict) and "annotations" in content else {}
    content = lists.get("annotations", content)
    results = Entries([] if content is None else content, f"{path}, detections")
    boxes, scores = results.numbers("bbox", width=4), results.numbers("score")
    check_boxes(boxes, results.locate, scores=scores)
    where = f"the ground truth {ground_truth.source}"
    own_images = Entries(lists.get("images") or [], f"{path}, images")
    own_classes = Entries(lists.get("categories") or [], f"{path}, categories")
    if any("file_name" in image for image in own_images.entries) and any(ground_truth.image_names):
        find = NameIndex(map(name_key, ground_truth.image_names)).row_of
        images = _by_own_list(results, "image_id", own_images, "file_name", find)
        if len(np.unique(images)) < len(set(results.ids("image_id"))):
            raise InputError(f"{path}: several of its images are the same image of {where}")
    else:
        images = results.indices("image_id", ground_truth.image_ids, where)
    if own_classes.entries:
        find_class = partial(_class_index, list(ground_truth.class_names))
        labels = _by_own_list(results, "category_id", own_classes, "name", find_class)
    else:
        labels = results.indices("category_id", ground_truth.category_ids, where)

    labelled = np.unique(ground_truth.labels[~ground_truth.ignored])
    if len(labels) and len(labelled) and not np.isin(labels, labelled).any():
        raise InputError(
            f"{path}: no detection is of a category that has boxes in {where}; got category_id "
            f"{some_of([ground_truth.category_ids[label] for label in np.unique(labels)])}, "
            f"expected {some_of([ground_truth.category_ids[label] for label in labelled])}"
        )
    return Detections(images=images, boxes=boxes, scores=scores, labels=labels)


def write_coco_results(path: Path, detections: Detections, ground_truth: GroundTruth) -> None:
    """Write the results format of COCO, which is also CityPersons'."""
    results = [
        {
            "image_id": ground_truth.image_ids[detections.images[row]],
            "category_id": ground_truth.category_ids[detections.labels[row]],
            "bbox": detections.boxes[row].tolist(),
            "score": float(detections.scores[row]),
        }
        for row in range(len(detections.scores))
    ]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(results))


def _by_own_list(
    results: Entries, field: str, own: Entries, key: str, find: Callable[[str], int | None]
) -> np.ndarray:
    """Ids that refer to the file's own list are matched to the ground truth by their names."""
    rows = results.indices(field, own.unique_ids(), own.place)
    names = [str(name) for name in own.values(key)]
    found = np.full(len(names), -1)
    for row in np.unique(rows).tolist():
        if (index := find(names[row])) is None:
            raise InputError(
                f"{own.locate(row)}: {names[row]!r} is not in the ground truth, or twice"
            )
        found[row] = index
    return found[rows]


def _class_index(names: list[str], name: str) -> int | None:
    synonyms = [name, *PERSON_NAMES] if name.lower() in PERSON_NAMES else [name]
    return next((names.index(each) for each in synonyms if each in names), None)
