"""Keeps ignore regions from training as background in a dense head that doesn't heed them.

`FCOSHead` never looks at them, and `ATSSAssigner` skips them on an image with no valid box.
"""

from collections.abc import Sequence
from typing import Any

import torch
from mmdet.models import FreeAnchorRetinaHead
from mmdet.structures.bbox import get_box_tensor
from mmengine.structures import InstanceData
from torch import Tensor

from mmxconn.compat.assigner import IgnoreAwareAssigner


def detach_ignored_cells(
    head: Any,
    outputs: Sequence[Any],
    objects: Sequence[InstanceData],
    ignored: Sequence[InstanceData | None],
) -> Sequence[Any]:
    """`outputs`, with no gradient from cells whose centre is in an ignore region and in no box.

    Stopping the gradient works whatever a head's activation and loss are.
    """
    priors = getattr(head, "prior_generator", None)
    if priors is None or _assigner_heeds_them(head) or not any(ignored):
        return outputs

    def detached(level: Tensor | None, stride: tuple[int, int]) -> Tensor | None:
        if level is None:
            return None
        cells = [
            _cells_in(regions, level, stride) & ~_cells_in(boxes, level, stride, margin=0.5)
            for regions, boxes in zip(ignored, objects, strict=True)
        ]
        return torch.where(torch.stack(cells)[:, None], level.detach(), level)

    return [list(map(detached, levels, priors.strides)) for levels in outputs]


def _assigner_heeds_them(head: Any) -> bool:
    """FreeAnchor inherits an assigner, and never calls it."""
    is_aware = isinstance(getattr(head, "assigner", None), IgnoreAwareAssigner)
    return is_aware and not isinstance(head, FreeAnchorRetinaHead)


def _cells_in(
    instances: InstanceData | None, level: Tensor, stride: tuple[int, int], margin: float = 0
) -> Tensor:
    """`margin` is in cells. Half of one covers the heads that put a prior on a cell's corner."""
    boxes = get_box_tensor(instances.bboxes) if instances else level.new_zeros(0, 4)
    left, top, right, bottom = (boxes / boxes.new_tensor([*stride, *stride])).T[..., None]
    y, x = (torch.arange(size, device=level.device) + 0.5 for size in level.shape[2:])
    rows = (y >= top - margin) & (y <= bottom + margin)
    columns = (x >= left - margin) & (x <= right + margin)
    return (rows.T.float() @ columns.float()) > 0
