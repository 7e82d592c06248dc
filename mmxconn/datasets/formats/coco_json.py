"""COCO's JSON formats for ground truth and results, with CityPersons' extra fields."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mmxconn.datasets.formats.box_tables import (
    PERSON_NAMES,
    Detections,
    GroundTruth,
    ImageId,
    check_boxes,
    visible_share,
)
from mmxconn.datasets.formats.file_names import name_key
from mmxconn.datasets.formats.input_files import InputFile
from mmxconn.errors import InputError


def read_coco_ground_truth(path: Path) -> GroundTruth:
    """Read boxes; `iscrowd` or `ignore` makes one an ignore region. Images are sorted by id."""
    content = InputFile.on_disk(path).read_json()
    if not isinstance(content, dict) or not content.get("images") or not content.get("categories"):
        raise InputError(
            f"{path}: not COCO ground truth, which is an object that lists 'images', "
            "'categories' and 'annotations'"
        )
    images = _Entries(content["images"], f"{path}, images")
    categories = _Entries(content["categories"], f"{path}, categories")
    annotations = _Entries(content.get("annotations") or [], f"{path}, annotations")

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


def read_coco_results(path: Path, ground_truth: GroundTruth) -> Detections:
    """Read a list of `{image_id, category_id, bbox, score}`. An empty file is an empty list."""
    content = InputFile.on_disk(path).read_json()
    lists = content if isinstance(content, dict) and "annotations" in content else {}
    content = lists.get("annotations", content)
    results = _Entries([] if content is None else content, f"{path}, detections")
    boxes, scores = results.numbers("bbox", width=4), results.numbers("score")
    check_boxes(boxes, results.locate, scores=scores)
    where = f"the ground truth {ground_truth.source}"
    own_images = _Entries(lists.get("images") or [], f"{path}, images")
    own_classes = _Entries(lists.get("categories") or [], f"{path}, categories")
    if any("file_name" in image for image in own_images.entries) and any(ground_truth.image_names):
        find = _image_finder(ground_truth.image_names)
        images = _by_own_list(results, "image_id", own_images, "file_name", find)
        if len(np.unique(images)) < len(set(results.ids("image_id"))):
            raise InputError(f"{path}: several of its images are the same image of {where}")
    else:
        images = results.indices("image_id", ground_truth.image_ids, where)
    if own_classes.entries:
        find = _class_finder(ground_truth.class_names)
        labels = _by_own_list(results, "category_id", own_classes, "name", find)
    else:
        labels = results.indices("category_id", ground_truth.category_ids, where)

    labelled = np.unique(ground_truth.labels[~ground_truth.ignored])
    if len(labels) and len(labelled) and not np.isin(labels, labelled).any():
        raise InputError(
            f"{path}: no detection is of a category that has boxes in {where}; got category_id "
            f"{_some([ground_truth.category_ids[label] for label in np.unique(labels)])}, "
            f"expected {_some([ground_truth.category_ids[label] for label in labelled])}"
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


def _class_names(categories: "_Entries", ids: list[ImageId], labels: np.ndarray) -> list[str]:
    """Roboflow adds a parent category without boxes, often with the name of the real one."""
    names = [str(name) for name in categories.values("name")]
    used, counts = set(labels.tolist()), Counter(names)
    return [
        name if label in used or counts[name] == 1 else f"{name} (category {ids[label]})"
        for label, name in enumerate(names)
    ]


def _by_own_list(
    results: "_Entries", field: str, own: "_Entries", key: str, find: Callable[[str], int | None]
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


def _image_finder(names: Sequence[str]) -> Callable[[str], int | None]:
    by_stem = defaultdict(list)
    keys = [name_key(name) for name in names]
    for index, key in enumerate(keys):
        by_stem[key.rpartition("/")[2]].append(index)

    def find(name: str) -> int | None:
        key = name_key(name)
        found = by_stem[key.rpartition("/")[2]]
        if len(found) > 1:
            found = [index for index in found if f"/{key}".endswith(f"/{keys[index]}")]
        return found[0] if len(found) == 1 else None

    return find


def _class_finder(names: Sequence[str]) -> Callable[[str], int | None]:
    def find(name: str) -> int | None:
        synonyms = [name, *PERSON_NAMES] if name.lower() in PERSON_NAMES else [name]
        return next((list(names).index(each) for each in synonyms if each in names), None)

    return find


def _stated_size(image: dict) -> tuple[int, int] | None:
    size = _to_floats([image.get("width"), image.get("height")], (2,))
    is_known = size is not None and np.isfinite(size).all() and (size > 0).all()
    return (int(size[0]), int(size[1])) if size is not None and is_known else None


def _visibility(annotations: "_Entries", boxes: np.ndarray) -> np.ndarray:
    ratios = annotations.numbers("vis_ratio", default=np.nan)
    visible_boxes = annotations.numbers("vis_bbox", width=4, default=[np.nan] * 4)
    shares = visible_share(boxes, visible_boxes)
    # The stated ratio wins, as in the official script; an all-zero box adds that 1 is 'unoccluded'.
    return np.where(np.isnan(ratios) | ((ratios >= 1) & np.isinf(shares)), shares, ratios)


def _some(values: Sequence[Any]) -> str:
    shown = values if len(values) <= 5 else [*values[:3], ..., values[-1]]
    return ", ".join("..." if value is ... else repr(value) for value in shown)


class _Entries:
    """A JSON list of objects, read a field at a time, with errors that name the entry."""

    def __init__(self, entries: Any, place: str) -> None:
        if not isinstance(entries, list):
            raise InputError(f"{place}: expected a list, got {str(entries)[:60]}")
        self.entries = entries
        self.place = place
        self._require(entries, lambda entry: isinstance(entry, dict), "expected an object")

    def locate(self, row: int) -> str:
        return f"{self.place}[{row}]"

    def values(self, field: str, default: Any = None) -> list[Any]:
        values = [default if (value := e.get(field)) is None else value for e in self.entries]
        if None in values:
            raise InputError(f"{self.locate(values.index(None))}: '{field}' is missing or null")
        return values

    def numbers(self, field: str, *, width: int | None = None, default: Any = None) -> np.ndarray:
        values = self.values(field, default)
        shape = () if width is None else (width,)
        table = _to_floats(values, (len(values), *shape)) if values else np.zeros((0, *shape))
        if table is None:
            expected = "a number" if width is None else f"a list of {width} numbers"
            row = next(row for row, value in enumerate(values) if _to_floats(value, shape) is None)
            raise self._error(row, f"'{field}' must be {expected}", values[row])
        return table

    def ids(self, field: str) -> list[ImageId]:
        values = self.values(field)
        self._require(
            values,
            lambda value: isinstance(value, int | float | str),
            f"'{field}' must be a number or a string",
        )
        return values

    def unique_ids(self) -> list[ImageId]:
        ids = self.ids("id")
        counts = Counter(ids)
        self._require(ids, lambda value: counts[value] == 1, "each 'id' must be used once")
        return ids

    def indices(self, field: str, known: Sequence[ImageId], where: str) -> np.ndarray:
        """Find each entry's id among the known ones."""
        by_text = {str(value): index for index, value in enumerate(known)}
        exact = {value: index for index, value in enumerate(known)}
        ids = self.ids(field)
        # Some exporters quote every value, so "7" may stand for 7.
        found = [exact[value] if value in exact else by_text.get(str(value), -1) for value in ids]
        indices = np.array(found, dtype=np.int64)
        if (indices < 0).any():
            row = int(indices.argmin())
            raise InputError(
                f"{self.locate(row)}: {field} {ids[row]!r} is not in {where} (ids {_some(known)})"
            )
        return indices

    def _require(self, values: list[Any], is_valid: Callable[[Any], bool], rule: str) -> None:
        for row, value in enumerate(values):
            if not is_valid(value):
                raise self._error(row, rule, value)

    def _error(self, row: int, rule: str, value: Any) -> InputError:
        return InputError(f"{self.locate(row)}: {rule}, got {repr(value)[:60]}")


def _to_floats(values: Any, shape: tuple[int, ...]) -> np.ndarray | None:
    try:
        table = np.array(values, dtype=np.float64)
    except (TypeError, ValueError, OverflowError):
        return None
    return table if table.shape == shape else None
