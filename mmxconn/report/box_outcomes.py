"""Says of each true box why it was found or missed, and of each predicted one if it is false."""

from dataclasses import dataclass, fields, replace
from enum import IntEnum
from typing import Any

import numpy as np

from mmxconn.datasets.formats.boxes.box_tables import ANY_CLASS, to_xywh
from mmxconn.evaluation.matching import Overlaps, find_overlaps, matched_pairs


class Fate(IntEnum):
    """Of a true box. It has the first of these that applies."""

    FOUND = 0
    CONFUSED = 1  # a false box of another class, above that class's threshold, fits it
    UNSURE = 2  # found, but below the threshold
    MISPLACED = 3  # a false box of its class is half inside it, or holds half of it
    UNSEEN = 4
    IGNORED = 5  # it is an ignore region


@dataclass(frozen=True, kw_only=True)
class Boxes:
    """Of several images. A true box has the score 1, or 0 if it is an ignore region."""

    images: np.ndarray
    corners: np.ndarray
    labels: np.ndarray
    scores: np.ndarray

    def __getitem__(self, rows: Any) -> "Boxes":
        return Boxes(**{each.name: getattr(self, each.name)[rows] for each in fields(self)})


@dataclass(frozen=True, kw_only=True)
class Outcomes:
    fates: np.ndarray  # of each true box
    partners: np.ndarray  # of each true box: the prediction that found or confused it, or -1
    is_hit: np.ndarray  # of each prediction, whatever its score
    is_false: np.ndarray  # one that is neither lies on an ignore region


def outcomes_of(truth: Boxes, predicted: Boxes, is_sure: np.ndarray) -> Outcomes:
    """`predicted` comes by falling score, and `is_sure` where that reaches the threshold."""
    is_counted = truth.scores > 0
    overlaps = _overlaps(predicted, truth)
    similar, covered = overlaps.similar_detections, overlaps.covered_detections
    is_alike = predicted.labels[similar] == truth.labels[overlaps.similar_boxes]
    regions = overlaps.covering_boxes
    is_own = truth.labels[regions] == predicted.labels[covered]

    finders = _partners(overlaps, is_alike, np.ones_like(is_sure), is_counted)
    is_hit = np.zeros_like(is_sure)
    is_hit[finders[finders >= 0]] = True
    is_false = ~is_hit
    is_false[covered[~is_counted[regions] & (is_own | (truth.labels[regions] == ANY_CLASS))]] = (
        False
    )

    is_found = np.append(is_sure, False)[finders]
    confusers = _partners(overlaps, ~is_alike, is_false & is_sure, is_counted & ~is_found)
    is_near = np.zeros_like(is_counted)
    is_near[regions[is_own & is_false[covered]]] = True
    unmatched = np.flatnonzero(is_counted & (finders < 0))
    is_near[unmatched[_half_inside(truth[unmatched], predicted[is_false])]] = True
    return Outcomes(
        fates=np.select(
            [~is_counted, is_found, confusers >= 0, finders >= 0, is_near],
            [Fate.IGNORED, Fate.FOUND, Fate.CONFUSED, Fate.UNSURE, Fate.MISPLACED],
            Fate.UNSEEN,
        ),
        partners=np.where(confusers >= 0, confusers, finders),
        is_hit=is_hit,
        is_false=is_false,
    )


def _overlaps(inner: Boxes, outer: Boxes) -> Overlaps:
    """Between any classes, so it may compare more pairs than a metric accepts for one class."""
    boxes = to_xywh(outer.corners)
    return find_overlaps(
        detections=to_xywh(inner.corners),
        detection_images=inner.images,
        boxes=boxes,
        regions=boxes,
        box_images=outer.images,
        max_pairs_per_box=np.inf,
    )


def _partners(
    overlaps: Overlaps, allowed: np.ndarray, kept: np.ndarray, counted: np.ndarray
) -> np.ndarray:
    """For each true box, the prediction that takes it by one of the `allowed` pairs; or -1."""
    pairs = replace(
        overlaps,
        similar_detections=overlaps.similar_detections[allowed],
        similar_boxes=overlaps.similar_boxes[allowed],
    )
    detection_of = matched_pairs(pairs, kept=kept, counted=counted)
    partners = np.full(len(counted), -1)
    partners[list(detection_of)] = list(detection_of.values())
    return partners


def _half_inside(inner: Boxes, outer: Boxes) -> np.ndarray:
    """The rows of `inner` of which a box of the same class covers half."""
    overlaps = _overlaps(inner, outer)
    rows = overlaps.covered_detections
    return rows[inner.labels[rows] == outer.labels[overlaps.covering_boxes]]
