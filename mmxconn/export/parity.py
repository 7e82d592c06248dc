"""Compares an exported file's predictions with PyTorch's."""

from dataclasses import dataclass

import numpy as np
import torch
from torchvision.ops import box_iou

from mmxconn.inference.prediction import Prediction


@dataclass(frozen=True, kw_only=True)
class Tolerance:
    """A box of `min_score` or more needs a twin: its class, within `iou` and `score`."""

    min_score: float
    iou: float
    score: float
    boxes: float  # the shares that have to agree
    pixels: float
    spare_boxes: int = 0  # may lack a twin whatever the share: one flip in NMS changes a few


# Not 100%: rounding can flip a near tie between two classes, or between two boxes in NMS.
FP32 = Tolerance(min_score=0, iou=0.99, score=0.001, boxes=0.95, pixels=0.999, spare_boxes=4)
INT8 = Tolerance(min_score=0.5, iou=0.5, score=0.25, boxes=0.8, pixels=0.9)


def _have_twins(one: Prediction, other: Prediction, tolerance: Tolerance) -> np.ndarray:
    (boxes, scores, labels), (other_boxes, other_scores, other_labels) = (
        [torch.tensor(column) for column in (each.boxes, each.scores, each.labels)]
        for each in (one, other)
    )
    # Grown by a pixel, so that boxes without area can be compared too.
    grown = torch.tensor([0, 0, 1, 1])
    twins = box_iou(boxes + grown, other_boxes + grown) >= tolerance.iou
    twins &= (scores[:, None] - other_scores).abs() <= tolerance.score
    twins &= labels[:, None] == other_labels
    return twins.any(dim=1)[scores >= tolerance.min_score].numpy()


def compare(pairs: list[tuple[Prediction, Prediction]], tolerance: Tolerance) -> tuple[bool, str]:
    """Whether the pairs agree, and how far, in words."""
    agrees, findings = True, []
    if pairs[0][0].boxes is not None:
        both_ways = [_have_twins(*order, tolerance) for p in pairs for order in (p, p[::-1])]
        twins = np.concatenate(both_ways)
        agrees &= (~twins).sum() <= max((1 - tolerance.boxes) * len(twins), tolerance.spare_boxes)
        findings.append(
            f"{twins.sum()} of the {len(twins)} boxes of either have a twin in the other"
            if len(twins)
            else "neither finds a box that scores enough to be compared"
        )
    if pairs[0][0].label_map is not None:
        same = np.mean([np.mean(one.label_map == other.label_map) for one, other in pairs])
        agrees &= same >= tolerance.pixels
        findings.append(f"{same:.2%} of the pixels have the same label")
    return bool(agrees), ", and ".join(findings)
