"""Pooling and resizing that export for any input size."""

import math
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmxconn.datasets.scales import SAME_SIZE, SourceScale, near_miss_cost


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


def _shrunk(image: Tensor, axis: int, new: Tensor, most: int) -> Tensor:
    """Each new pixel is the mean of what it covers, which is parts of `most` old ones at most."""
    old: Any = image.shape[axis]
    start = _count(new) * old  # in units of which an old pixel has `new`, and a new one `old`
    first, parts = (start / new).floor(), []
    for pixel in (first + offset for offset in range(most)):
        overlap = torch.minimum((pixel + 1) * new, start + old) - torch.maximum(pixel * new, start)
        weights = F.relu((overlap / old).float()).reshape(-1, *[1] * (2 - axis))
        within = torch.minimum(pixel, pixel * 0 + old - 1).long()
        parts.append(image.index_select(axis, within).float() * weights)
    return sum(parts[1:], parts[0])


def rescale(image: Tensor, scales: Sequence[float], choice: Tensor | int = 0) -> Tensor:
    """What `rescaled` does to an (H, W, 3) image at `scales[choice]`, within one grey level."""
    if set(scales) == {1}:
        return image
    old: Any = image.shape[0], image.shape[1]
    factor = torch.tensor(scales, dtype=torch.double)[choice]
    # A graph can't branch on the choice, so it shrinks and then enlarges. One of them does nothing.
    if min(scales) < 1:
        # Rounding the new side down makes a pixel cover more: up to half as much again, if it is 1.
        most = math.ceil(1.5 / min(scales))
        for axis, side in enumerate(old):
            new = (factor.clamp(max=1) * side).round().clamp(min=1)
            image = _shrunk(image, axis, new, most + 1)
    if max(scales) > 1:
        size: Any = [(factor * side).round().long().clamp(min=1) for side in old]
        planes = F.interpolate(image.permute(2, 0, 1)[None].float(), size, mode="bilinear")
        image = planes[0].permute(1, 2, 0)
    # Halves are common here. The nudge has every runtime round them up, as OpenCV mostly does.
    return (image + 0.51).to(torch.uint8)


def closest_source(choices: Sequence[SourceScale], shape: Tensor) -> Tensor:
    """The index of the choice that `scale_for` takes for an image of this height and width."""
    sizes = torch.tensor([size[::-1] for each in choices for size in each["sizes"]]).double()
    owners = torch.tensor([index for index, each in enumerate(choices) for _ in each["sizes"]])
    costs = torch.tensor([near_miss_cost(each) for each in choices for _ in each["sizes"]]).double()
    distances = (sizes / shape[:2].double()).log().abs().sum(dim=1)
    return owners[(distances + costs * (distances > SAME_SIZE).double()).argmin()]
