"""COCO's mAP, with pycocotools' matching and ignore regions as crowds.

A `COCOeval` of a whole test set holds a dict for every detection, and an entry for every image,
class and size. So it gets one class and a few images at a time, and only the detections that
overlap a box enough to match it. All others are false at every IoU.
"""

import io
from collections.abc import Iterable, Iterator
from contextlib import redirect_stdout
from statistics import fmean

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval, Params

from mmxconn.datasets.formats.boxes.box_tables import Detections, GroundTruth
from mmxconn.evaluation.curves import average_precision
from mmxconn.evaluation.protocols import PLAIN
from mmxconn.evaluation.scoring import class_overlaps, class_truth, ranked

_COCO = Params("bbox")
_SIZES = ("mAP", "mAP_s", "mAP_m", "mAP_l")  # in the order of `_COCO.areaRng`
_KEYS = ("mAP", "mAP_50", "mAP_75", *_SIZES[1:])
_IMAGES_AT_ONCE = 256


def coco_scores(
    ground_truth: GroundTruth, detections: Detections, *, by_size: bool = True
) -> dict[str, dict[str, float]]:
    """Percentages by class. A class, or a size of it, that has no box has no score.

    The three sizes take three quarters of the time.
    """
    sizes = _COCO.areaRng if by_size else _COCO.areaRng[:1]
    return {
        ground_truth.class_names[label]: _class_scores(
            class_truth(ground_truth, label), ranked(detections, label, _COCO.maxDets[-1]), sizes
        )
        for label in np.unique(ground_truth.labels[~ground_truth.ignored])
    }


def mean_scores(by_class: Iterable[dict[str, float]]) -> dict[str, float]:
    """Each score's mean over the classes that have it."""
    by_class = list(by_class)
    values = {key: [scores[key] for scores in by_class if key in scores] for key in _KEYS}
    return {key: fmean(each) for key, each in values.items() if each}


def _class_scores(truth: GroundTruth, detections: Detections, sizes: list) -> dict[str, float]:
    overlaps = class_overlaps(truth, detections, PLAIN)
    in_crowds = overlaps.covered_detections[truth.ignored[overlaps.covering_boxes]]
    near = np.union1d(overlaps.similar_detections, in_crowds)
    matched, ignored = _matches(truth, detections.select(near), sizes)
    scores = {}
    for size, (key, areas) in enumerate(zip(_SIZES, sizes, strict=False)):
        box_count = int(_has_area(truth.boxes[~truth.ignored], *areas).sum())
        if not box_count:
            continue
        hits, counts = np.zeros(len(detections.scores), bool), _has_area(detections.boxes, *areas)
        by_iou = []
        for level in range(len(_COCO.iouThrs)):
            hits[near], counts[near] = matched[size, level], ~ignored[size, level]
            by_iou.append(100 * average_precision(hits[counts], box_count))
        scores[key] = fmean(by_iou)
        if key == "mAP":
            scores.update(mAP_50=by_iou[0], mAP_75=by_iou[5])
    return scores


def _has_area(boxes: np.ndarray, low: float, high: float) -> np.ndarray:
    areas = boxes[:, 2] * boxes[:, 3]
    return (areas >= low) & (areas <= high)


def _matches(
    truth: GroundTruth, detections: Detections, sizes: list
) -> tuple[np.ndarray, np.ndarray]:
    """By size, IoU and detection: whether it took a box, and whether it doesn't count."""
    shape = len(sizes), len(_COCO.iouThrs), len(detections.scores)
    matched, ignored = np.zeros(shape, bool), np.zeros(shape, bool)
    for entry in _evaluated_images(truth, detections, sizes):
        size, rows = sizes.index(entry["aRng"]), np.array(entry["dtIds"]) - 1
        matched[size][:, rows], ignored[size][:, rows] = entry["dtMatches"] > 0, entry["dtIgnore"]
    return matched, ignored


def _evaluated_images(truth: GroundTruth, detections: Detections, sizes: list) -> Iterator[dict]:
    all_images = np.unique(detections.images)
    for start in range(0, len(all_images), _IMAGES_AT_ONCE):
        images = all_images[start : start + _IMAGES_AT_ONCE]
        with redirect_stdout(io.StringIO()):
            evaluation = COCOeval(
                _as_coco(truth, images, "iscrowd", truth.ignored),
                _as_coco(detections, images, "score", detections.scores),
                "bbox",
            )
            evaluation.params.areaRng = sizes
            evaluation.evaluate()
        yield from evaluation.evalImgs


def _as_coco(
    table: GroundTruth | Detections, images: np.ndarray, field: str, values: np.ndarray
) -> COCO:
    """The rows of these images. An id is the row plus 1, since a match to id 0 counts as none."""
    rows = np.flatnonzero(np.isin(table.images, images))
    columns = rows, table.images[rows], table.boxes[rows], values[rows]
    coco = COCO()
    coco.dataset = dict(
        images=[dict(id=image) for image in images.tolist()],
        categories=[dict(id=1)],
        annotations=[
            dict(id=row + 1, image_id=image, category_id=1, bbox=box, area=box[2] * box[3])
            | {field: value}
            for row, image, box, value in zip(*(each.tolist() for each in columns), strict=True)
        ],
    )
    coco.createIndex()
    return coco
