"""Greedy matching of detections to boxes, for all images at once.

Overlaps don't depend on the subset, so `find_overlaps` runs once and `match` once a subset.
Detections must come by falling score. Boxes are `[left, top, width, height]`.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mmxconn.errors import InputError

MIN_OVERLAP = 0.5
# Work grows with the pairs compared, so this bound keeps it linear in the size of the input.
MAX_PAIRS_PER_BOX = 500
_PAIRS_PER_CHUNK = 2**16
_MAX_COLUMN = 2**31


@dataclass(frozen=True, kw_only=True)
class Overlaps:
    # Pairs with enough IoU, by detection, each detection's favourite box first.
    similar_detections: np.ndarray
    similar_boxes: np.ndarray
    # Pairs in which the box, should it be an ignore region, covers enough of the detection.
    covered_detections: np.ndarray
    covering_boxes: np.ndarray


def find_overlaps(
    *,
    detections: np.ndarray,
    detection_images: np.ndarray,
    boxes: np.ndarray,
    regions: np.ndarray,
    box_images: np.ndarray,
    max_pairs_per_box: float = MAX_PAIRS_PER_BOX,
) -> Overlaps:
    """A row of `boxes` is a box's shape when it counts; of `regions`, when it is ignored."""
    detection_edges, box_edges, region_edges = map(_edges, (detections, boxes, regions))
    left = np.minimum(box_edges[0], region_edges[0])
    right = np.maximum(box_edges[2], region_edges[2])
    centres = detections[:, 0] + detections[:, 2] / 2

    none = np.zeros(0, dtype=np.int64)
    similar, covered, ious = [(none, none)], [(none, none)], [np.zeros(0)]
    pairs = _pairs_in_reach(centres, detection_images, left, right, box_images, max_pairs_per_box)
    for detection, box in pairs:
        own, other = detection_edges.take(detection, axis=1), box_edges.take(box, axis=1)
        shared = _shared_area(own, other)
        iou = _ratio(shared, own[4] + other[4] - shared)
        if regions is not boxes:
            shared = _shared_area(own, region_edges.take(box, axis=1))
        is_similar, is_covered = iou >= MIN_OVERLAP, _ratio(shared, own[4]) >= MIN_OVERLAP
        similar.append((detection[is_similar], box[is_similar]))
        ious.append(iou[is_similar])
        covered.append((detection[is_covered], box[is_covered]))

    similar_detections, similar_boxes = np.concatenate(similar, axis=1)
    covered_detections, covering_boxes = np.concatenate(covered, axis=1)
    # The official evaluators give a tie in IoU to the later box.
    order = np.lexsort((-similar_boxes, -np.concatenate(ious), similar_detections))
    return Overlaps(
        similar_detections=similar_detections[order],
        similar_boxes=similar_boxes[order],
        covered_detections=covered_detections,
        covering_boxes=covering_boxes,
    )


def matched_pairs(overlaps: Overlaps, *, kept: np.ndarray, counted: np.ndarray) -> dict[int, int]:
    """The detection that takes each box."""
    in_play = kept[overlaps.similar_detections] & counted[overlaps.similar_boxes]
    detection_of: dict[int, int] = {}
    last_matched = -1
    for detection, box in zip(
        overlaps.similar_detections[in_play].tolist(),
        overlaps.similar_boxes[in_play].tolist(),
        strict=True,
    ):
        if detection != last_matched and box not in detection_of:
            detection_of[box] = last_matched = detection
    return detection_of


def match(
    overlaps: Overlaps, *, kept: np.ndarray, counted: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Mask the true and the false positives among the `kept` detections.

    A box that isn't `counted` is an ignore region, and a detection that it absorbs is in neither.
    """
    detection_of = matched_pairs(overlaps, kept=kept, counted=counted)
    true_positives = np.zeros(len(kept), dtype=bool)
    true_positives[list(detection_of.values())] = True
    false_positives = kept & ~true_positives
    false_positives[overlaps.covered_detections[~counted[overlaps.covering_boxes]]] = False
    return true_positives, false_positives


def _pairs_in_reach(
    centres: np.ndarray,
    detection_images: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    box_images: np.ndarray,
    max_pairs_per_box: float,
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield, in chunks, the (detection, box) pairs whose centre lies between the box's sides.

    Either kind of overlap needs half of the detection inside the box, and so its centre too.
    """
    columns = _column_keys(detection_images, centres)
    by_column = np.argsort(columns)
    columns = columns[by_column]
    # A pixel's margin, so that rounding can't hide an overlap of exactly one half.
    starts = np.searchsorted(columns, _column_keys(box_images, left - 1))
    counts = np.searchsorted(columns, _column_keys(box_images, right + 1), side="right") - starts
    ends = np.cumsum(counts)
    total = int(counts.sum())
    if total > max_pairs_per_box * (len(centres) + len(left)):
        raise InputError(
            f"{total:,} pairs of a detection and a box lie in the same columns of an image; the "
            f"limit is {max_pairs_per_box} for each detection and box. Are all in one image?"
        )
    cuts = np.searchsorted(ends, np.arange(_PAIRS_PER_CHUNK, total, _PAIRS_PER_CHUNK))
    for chunk in np.split(np.arange(len(left)), cuts):
        box = np.repeat(chunk, counts[chunk])
        first_pairs = np.cumsum(counts[chunk]) - counts[chunk]
        positions = np.arange(len(box)) + np.repeat(starts[chunk] - first_pairs, counts[chunk])
        yield by_column[positions], box


def _column_keys(images: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Integers that sort by image, then by pixel column."""
    columns = np.floor(x).clip(-_MAX_COLUMN, _MAX_COLUMN - 1).astype(np.int64)
    return images.astype(np.int64) * (2 * _MAX_COLUMN) + columns


def _edges(boxes: np.ndarray) -> np.ndarray:
    """Rows of left, top, right, bottom and area."""
    x, y, width, height = boxes.T
    return np.stack([x, y, x + width, y + height, width * height])


def _shared_area(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    sides = np.minimum(first[2:4], second[2:4]) - np.maximum(first[:2], second[:2])
    return np.maximum(sides[0], 0) * np.maximum(sides[1], 0)


def _ratio(shared: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return np.divide(shared, whole, out=np.zeros(len(shared)), where=whole > 0)
