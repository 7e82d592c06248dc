"""Turn mmdet's data samples into the tables that are scored."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from mmengine.logging import print_log

from mmxconn.datasets.formats.boxes.box_tables import (
    ANY_CLASS,
    Detections,
    GroundTruth,
    ImageId,
    check_boxes,
    to_xywh,
)
from mmxconn.datasets.formats.caltech.frames import Frame, parse_frame
from mmxconn.datasets.formats.file_names import NameIndex, name_key
from mmxconn.errors import InputError


@dataclass(frozen=True, kw_only=True, slots=True)
class SampleTruth:
    boxes: np.ndarray
    labels: np.ndarray
    ignored: np.ndarray
    visibility: np.ndarray


@dataclass(frozen=True, kw_only=True, slots=True)
class BoxSample:
    """What is kept of one image until the test ends. Labels are the model's."""

    image_id: ImageId
    path: str
    corners: np.ndarray  # these and the scores are float32 where that loses nothing
    scores: np.ndarray
    labels: np.ndarray
    truth: SampleTruth | None

    @property
    def frame(self) -> Frame | None:
        return parse_frame(str(self.image_id)) or parse_frame(self.path)

    @property
    def order(self) -> tuple[bool, ImageId, str]:
        """Breaks ties between equal scores, whichever order the loader and the ranks gave."""
        return isinstance(self.image_id, str), self.image_id, self.path


def read_sample(sample: Mapping[str, Any], *, with_truth: bool) -> BoxSample:
    path = str(sample.get("img_path") or "")
    image_id = sample.get("img_id", path)
    image_id = int(image_id) if isinstance(image_id, int | np.integer) else str(image_id)
    place = _describe(image_id, path)
    if "pred_instances" not in sample:
        raise InputError(f"{place}: MissRate needs pred_instances, and the model gave none")
    predictions = sample["pred_instances"]
    corners, scores = _to_floats(predictions["bboxes"]), _to_floats(predictions["scores"])
    check_boxes(to_xywh(corners), lambda row: f"{place}, prediction {row}", scores=scores)
    return BoxSample(
        image_id=image_id,
        path=path,
        corners=_narrowed(corners.reshape(-1, 4)),
        scores=_narrowed(scores),
        labels=_to_floats(predictions["labels"]).astype(np.int32),
        truth=_read_truth(sample, place) if with_truth else None,
    )


def ground_truth_of(samples: Sequence[BoxSample], class_names: Sequence[str]) -> GroundTruth:
    """Gather the samples' own boxes. An ignore region of no known class applies to them all."""
    no_truth = SampleTruth(
        boxes=np.zeros((0, 4)),
        labels=np.zeros(0, dtype=np.int64),
        ignored=np.zeros(0, dtype=bool),
        visibility=np.zeros(0),
    )
    truths = [sample.truth or no_truth for sample in samples]
    images = np.repeat(np.arange(len(samples)), [len(truth.boxes) for truth in truths])
    labels = np.concatenate([truth.labels for truth in truths])
    ignored = np.concatenate([truth.ignored for truth in truths])
    is_known = (labels >= 0) & (labels < len(class_names))
    if not (is_known | ignored).all():
        row = (is_known | ignored).argmin()
        raise _unknown_label(samples[images[row]], "a box", labels[row], len(class_names))
    return GroundTruth(
        source="the dataset's samples",
        image_ids=[sample.image_id for sample in samples],
        image_names=[str(sample.frame or sample.path) for sample in samples],
        class_names=class_names,
        category_ids=list(range(1, len(class_names) + 1)),
        images=images,
        boxes=np.concatenate([truth.boxes for truth in truths]),
        labels=np.where(is_known, labels, ANY_CLASS),
        ignored=ignored,
        visibility=np.concatenate([truth.visibility for truth in truths]),
    )


def detections_of(samples: Sequence[BoxSample], label_map: Sequence[int | None]) -> Detections:
    """`label_map` gives each model label's class in the ground truth, or None to drop it."""
    counts = [len(sample.scores) for sample in samples]
    images = np.repeat(np.arange(len(samples), dtype=np.int32), counts)
    labels = np.concatenate([sample.labels for sample in samples])
    is_known = (labels >= 0) & (labels < len(label_map))
    if not is_known.all():
        row = is_known.argmin()
        raise _unknown_label(samples[images[row]], "a prediction", labels[row], len(label_map))
    boxes = np.concatenate([sample.corners for sample in samples], dtype=np.float64)
    for side in (2, 3):  # in place, as this is a test's largest array
        boxes[:, side] -= boxes[:, side - 2]
    detections = Detections(
        images=images,
        boxes=boxes,
        scores=np.concatenate([sample.scores for sample in samples], dtype=np.float64),
        labels=np.array([-1 if label is None else label for label in label_map], np.int32)[labels],
    )
    return detections.select(detections.labels >= 0) if None in label_map else detections


def find_images(samples: Sequence[BoxSample], ground_truth: GroundTruth) -> dict[int, BoxSample]:
    """Key the samples by their image in the ground truth.

    The file name comes before the id, as a dataset and the annotations that it is scored against
    may number their images differently.
    """
    names = NameIndex(map(_name_key, ground_truth.image_names))
    by_id = {image_id: image for image, image_id in enumerate(ground_truth.image_ids)}
    found: dict[int, BoxSample] = {}
    misnamed = []
    for sample in samples:
        name = str(sample.frame or _name_key(sample.path))
        named = names.row_of(name) if name else None
        image = by_id.get(sample.image_id) if named is None else named
        place = _describe(sample.image_id, sample.path)
        if image is None:
            raise InputError(f"{ground_truth.source}: {place} is not in the ground truth")
        if image in found:
            raise InputError(f"{ground_truth.source}: {place} was tested twice")
        if name and names.keys[image] and image not in names.matches(name):
            misnamed.append(f"{place} is scored as {ground_truth.image_names[image]}")
        found[image] = sample
    if misnamed:
        print_log(
            f"{ground_truth.source}: {len(misnamed)} images match by id but not by name; "
            f"{misnamed[0]}. Is this the dataset's annotation file?",
            logger="current",
            level=logging.WARNING,
        )
    return found


def _read_truth(sample: Mapping[str, Any], place: str) -> SampleTruth:
    counted, regions = sample.get("gt_instances") or {}, sample.get("ignored_instances") or {}
    if "bboxes" not in counted:
        raise InputError(
            f"{place}: the sample has no ground truth; give MissRate an ann_file, or add "
            "LoadAnnotations to the test pipeline, after Resize"
        )
    boxes, region_boxes = _to_xywh(counted["bboxes"]), _to_xywh(regions.get("bboxes", []))
    all_boxes = np.concatenate([boxes, region_boxes])
    check_boxes(all_boxes, lambda row: f"{place}, ground truth box {row}")
    was_enlarged = np.max(sample.get("scale_factor", 1)) > 1
    if was_enlarged and "ori_shape" in sample and (boxes[:, 1::-1] > sample["ori_shape"][:2]).any():
        raise InputError(
            f"{place}: a ground truth box starts outside the original image, so the pipeline has "
            "resized it; put LoadAnnotations after Resize, or give MissRate an ann_file"
        )
    region_labels = regions.get("labels", [ANY_CLASS] * len(region_boxes))
    visibility = counted.get("visibility", [np.nan] * len(boxes))
    return SampleTruth(
        boxes=all_boxes,
        labels=np.append(_to_floats(counted["labels"]), _to_floats(region_labels)).astype(np.int64),
        ignored=np.arange(len(all_boxes)) >= len(boxes),
        visibility=np.append(_to_floats(visibility), np.full(len(region_boxes), np.nan)),
    )


def _to_floats(values: Any) -> np.ndarray:
    # `.tensor` unwraps mmdet's box types; torch converts because NumPy has no bfloat16.
    values = getattr(values, "tensor", values)
    return torch.as_tensor(values, dtype=torch.float64, device="cpu").detach().numpy()


def _narrowed(values: np.ndarray) -> np.ndarray:
    narrow = values.astype(np.float32)
    return narrow if np.array_equal(narrow, values) else values


def _to_xywh(corners: Any) -> np.ndarray:
    return to_xywh(_to_floats(corners))


def _name_key(name: str) -> str:
    return name and str(parse_frame(name) or name_key(name))


def _describe(image_id: ImageId, path: str) -> str:
    return f"image {image_id!r}" + (f" ({path})" if path and path != image_id else "")


def _unknown_label(sample: BoxSample, what: str, label: int, class_count: int) -> InputError:
    return InputError(
        f"{_describe(sample.image_id, sample.path)}: {what} has label {label}, but the dataset "
        f"names {class_count} classes; set its metainfo's classes to the model's"
    )
