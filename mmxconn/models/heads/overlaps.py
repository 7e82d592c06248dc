"""Overlaps of boxes that broadcast. mmdet's wait for the GPU, to copy their epsilon there."""

import torch
from torch import Tensor

_LEAST_AREA = 1e-6


def iou(one: Tensor, other: Tensor) -> Tensor:
    shared, union = _shared_and_union(one, other)
    return shared / union


def generalised_iou(one: Tensor, other: Tensor) -> Tensor:
    shared, union = _shared_and_union(one, other)
    hull = _area(torch.minimum(one, other), torch.maximum(one, other)).clamp(min=_LEAST_AREA)
    return shared / union - (hull - union) / hull


def _shared_and_union(one: Tensor, other: Tensor) -> tuple[Tensor, Tensor]:
    # Side by side, since a CPU is slow on a last dimension of two.
    width, height = (
        (one[..., n + 2].minimum(other[..., n + 2]) - one[..., n].maximum(other[..., n])).relu()
        for n in (0, 1)
    )
    shared = width * height
    return shared, (_area(one, one) + _area(other, other) - shared).clamp(min=_LEAST_AREA)


def _area(starts: Tensor, ends: Tensor) -> Tensor:
    """From the left and top of `starts` to the right and bottom of `ends`."""
    return (ends[..., 2] - starts[..., 0]) * (ends[..., 3] - starts[..., 1])
