"""Chooses the cells that learn each box, for a whole batch at once and with no host sync.

The costs are those of RTMDet's dynamic soft label assignment (Lyu et al. 2022).
"""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import torch
import torch.nn.functional as F
from mmdet.structures.bbox import get_box_tensor
from mmengine.structures import InstanceData
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from mmxconn.models.heads.overlaps import iou

_MOST_CELLS = 13  # for one box
_IOU_WEIGHT = 3.0
_CENTRE_RADIUS = 3.0  # in cells; the cost grows tenfold with each further one
_BARRED = 1e9
_PAIRS_AT_ONCE = 2**22  # of a box and a cell; bounds the memory for crowded patches


class Assignment(NamedTuple):
    """By image and cell. Where `is_object` is False, the others mean nothing."""

    is_object: Tensor
    boxes: Tensor
    labels: Tensor


def padded_boxes(instances: Sequence[InstanceData | None], like: Tensor) -> Tensor:
    """(images, boxes, 4). Every image gets at least one box of no size, which counts as none."""
    boxes = [get_box_tensor(each.bboxes) if each else like.new_zeros(0, 4) for each in instances]
    return F.pad(pad_sequence(boxes, batch_first=True), (0, 0, 0, 1))


def are_inside(points: Tensor, boxes: Tensor) -> Tensor:
    """(images, boxes, points), for (points, 2 or more) and (images, boxes, 4)."""
    x, y = points[:, 0], points[:, 1]
    left, top, right, bottom = boxes[..., None].unbind(dim=2)
    return (x > left) & (x < right) & (y > top) & (y < bottom)


def are_in_any(points: Tensor, boxes: Tensor) -> Tensor:
    """(images, points)"""
    parts = boxes.split(max(1, _PAIRS_AT_ONCE // (len(boxes) * len(points))), dim=1)
    return reduce(torch.logical_or, (are_inside(points, some).any(dim=1) for some in parts))


@torch.no_grad()
def assign(
    cells: Tensor, logits: Tensor, predicted: Tensor, objects: Sequence[InstanceData]
) -> Assignment:
    """A box gets the cells that predict it best: as many as their IoUs add up to, and at least one.

    `cells` has each cell's x, y and stride, `logits` is (images, cells, classes), and `predicted`
    is (images, cells, 4).
    """
    boxes = padded_boxes(objects, predicted)
    labels = F.pad(pad_sequence([each.labels.long() for each in objects], batch_first=True), (0, 1))
    step = max(1, _PAIRS_AT_ONCE // predicted[..., 0].numel())
    cost = torch.full_like(predicted[..., 0], _BARRED)
    box = torch.zeros_like(cost, dtype=torch.long)
    for first in range(0, boxes.shape[1], step):
        some = slice(first, first + step)
        # A cell that several boxes chose goes to the one that it suits best.
        own_cost, own = _costs(cells, logits, predicted, boxes[:, some], labels[:, some]).min(dim=1)
        box, cost = torch.where(own_cost < cost, first + own, box), cost.minimum(own_cost)
    return Assignment(
        cost < _BARRED, boxes.gather(1, box[..., None].expand_as(predicted)), labels.gather(1, box)
    )


def _costs(
    cells: Tensor, logits: Tensor, predicted: Tensor, boxes: Tensor, labels: Tensor
) -> Tensor:
    """(images, boxes, cells), and _BARRED for each cell that a box doesn't choose."""
    x, y = ((boxes[..., :2] + boxes[..., 2:]) / 2)[..., None].unbind(dim=2)
    distances = torch.hypot(cells[:, 0] - x, cells[:, 1] - y)
    # A box that is thinner than a cell may hold no cell's centre.
    may_learn = are_inside(cells, boxes) | (distances < cells[:, 2].min())
    may_learn &= (boxes[..., 2:] > boxes[..., :2]).all(dim=2, keepdim=True)

    ious = iou(boxes[:, :, None], predicted[:, None]) * may_learn
    own_logits = logits.transpose(1, 2).gather(1, labels[..., None].expand_as(ious))
    from_centre = (distances / cells[:, 2] - _CENTRE_RADIUS).clamp(max=6)
    costs = quality_focal_loss(own_logits, ious) - _IOU_WEIGHT * (ious + 1e-7).log()
    costs = (costs + 10**from_centre).masked_fill(~may_learn, _BARRED)

    most = min(_MOST_CELLS, len(cells))
    counts = ious.topk(most).values.sum(dim=2, keepdim=True).long().clamp(min=1)
    dearest = costs.topk(most, largest=False).values.gather(2, counts - 1)
    return costs.masked_fill(costs > dearest, _BARRED)


def quality_focal_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """Of each element (Li et al. 2020). mmdet's waits for the GPU to list the positives."""
    entropy = F.binary_cross_entropy_with_logits(logits, targets, reduction="none")
    return entropy * (logits.sigmoid() - targets).square()
