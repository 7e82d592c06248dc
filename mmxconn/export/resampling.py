"""Pooling and resizing that export for any input size."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def _count(length: Tensor | int) -> Tensor:
    return torch.arange(length).double()  # type: ignore[arg-type]


def _averaged(x: Tensor, row_weights: Tensor, column_weights: Tensor) -> Tensor:
    rows, columns = (
        (w / w.sum(dim=1, keepdim=True)).float() for w in (row_weights, column_weights)
    )
    return rows @ x @ columns.t()


class MatrixAdaptivePool(nn.Module):
    """`nn.AdaptiveAvgPool2d(bins)`, exactly, also where the bins don't divide the map."""

    def __init__(self, bins: int) -> None:
        super().__init__()
        self.bins = bins

    def _members(self, length: Tensor | int) -> Tensor:
        cell, own = _count(length), _count(self.bins)[:, None]
        # A cell counts wholly in every bin that it overlaps.
        return (
            ((cell + 1) * self.bins > own * length) & (cell * self.bins < (own + 1) * length)
        ).double()

    def forward(self, x: Tensor) -> Tensor:
        return _averaged(x, self._members(x.shape[2]), self._members(x.shape[3]))


class _CeilPoolOperator(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        return F.max_pool2d(x, 2, ceil_mode=True)

    @staticmethod
    def symbolic(graph: Any, x: Any) -> Any:
        return graph.op("MaxPool", x, kernel_shape_i=[2, 2], strides_i=[2, 2], ceil_mode_i=1)


class CeilPool(nn.Module):
    """`nn.MaxPool2d(2, ceil_mode=True)`, which torch 2.1 exports for one input size only."""

    def forward(self, x: Tensor) -> Tensor:
        return _CeilPoolOperator.apply(x)


def _overlaps(old: Tensor | int, new: Tensor) -> Tensor:
    pixel, target = _count(old) * new, _count(new)[:, None] * old
    return F.relu((torch.minimum(pixel + new, target + old) - torch.maximum(pixel, target)).float())


def rescale(image: Tensor, scale: float) -> Tensor:
    """What the `Rescale` transform does to a (1, 3, H, W) image, to within one grey level."""
    if scale == 1:
        return image
    old = image.shape[2], image.shape[3]
    factor = torch.tensor(scale, dtype=torch.double)
    size: Any = [(factor * side).round().long().clamp(min=1) for side in old]
    if scale > 1:
        resized = F.interpolate(image, size, mode="bilinear")
    else:
        resized = _averaged(image, _overlaps(old[0], size[0]), _overlaps(old[1], size[1]))
    # Halves are common here. The nudge has every runtime round them up, as OpenCV mostly does.
    return (resized + 0.01).round()
