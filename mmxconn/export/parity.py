"""Compares an exported file's predictions with PyTorch's."""

import numpy as np
import torch
from torchvision.ops import box_iou

from mmxconn.inference.prediction import Prediction

# A box's twin has its class, and this overlap and nearly its score.
_IOU, _SCORE_GAP = 0.99, 0.001
# The shares that have to agree. Rounding can flip a near tie between two classes or boxes.
_BOXES, _PIXELS = 0.95, 0.999
_SPARE_BOXES = 4  # may lack a twin whatever the share: one flip in NMS changes a few


def _have_twins(one: Prediction, other: Prediction) -> np.ndarray:
    (boxes, scores, labels), (other_boxes, other_scores, other_labels) = (
        [torch.tensor(column) for column in (each.boxes, each.scores, each.labels)]
        for each in (one, other)
    )
    # Grown by a pixel, so that boxes without area can be compared too.
    grown = torch.tensor([0, 0, 1, 1])
    twins = box_iou(boxes + grown, other_boxes + grown) >= _IOU
    twins &= (scores[:, None] - other_scores).abs() <= _SCORE_GAP
    twins &= labels[:, None] == other_labels
    return twins.any(dim=1).numpy()


def compare(pairs: list[tuple[Prediction, Prediction]]) -> tuple[bool, str]:
    """Whether the pairs agree, and how far, in words."""
    agrees, findings = True, []
    if pairs[0][0].boxes is not None:
        both_ways = [_have_twins(*order) for p in pairs for order in (p, p[::-1])]
        twins = np.concatenate(both_ways)
        agrees &= (~twins).sum() <= max((1 - _BOXES) * len(twins), _SPARE_BOXES)
        findings.append(
            f"{twins.sum()} of the {len(twins)} boxes of either have a twin in the other"
            if len(twins)
            else "neither finds a box that scores enough to be compared"
        )
    if pairs[0][0].label_map is not None:
        same = np.mean([np.mean(one.label_map == other.label_map) for one, other in pairs])
        agrees &= same >= _PIXELS
        findings.append(f"{same:.2%} of the pixels have the same label")
    return bool(agrees), ", and ".join(findings)
