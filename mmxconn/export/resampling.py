"""Pooling and resizing that export for any input size."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmxconn.datasets.scales import SourceScale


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


def rescale(image: Tensor, scales: Sequence[float], choice: Tensor | int = 0) -> Tensor:
    """What `rescaled` does to a (1, 3, H, W) image at `scales[choice]`, within one grey level."""
    if set(scales) == {1}:
        return image
    old: Any = image.shape[2], image.shape[3]
    factor = torch.tensor(scales, dtype=torch.double)[choice]
    size: Any = [(factor * side).round().long().clamp(min=1) for side in old]
    # A graph can't branch on the choice, so it shrinks and then enlarges. One of them does nothing.
    if min(scales) < 1:
        smaller = [(factor.clamp(max=1) * side).round().long().clamp(min=1) for side in old]
        image = _averaged(image, *map(_overlaps, old, smaller))
    if max(scales) > 1:
        image = F.interpolate(image, size, mode="bilinear")
    # Halves are common here. The nudge has every runtime round them up, as OpenCV mostly does.
    return (image + 0.01).round()


def closest_source(choices: Sequence[SourceScale], shape: Tensor) -> Tensor:
    """The index of the choice that `scale_for` takes for an image of this (H, W, 3) shape."""
    sizes = torch.tensor([size[::-1] for each in choices for size in each["sizes"]]).double()
    owners = torch.tensor([index for index, each in enumerate(choices) for _ in each["sizes"]])
    return owners[(sizes / shape[:2].double()).log().abs().sum(dim=1).argmin()]
