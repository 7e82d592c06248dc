"""RoIAlign of a region and its context, in which everything outside the image is zero."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

_SAMPLES_PER_BIN_SIDE = 2


class RoIPooler:
    """Pools from one batch's maps, as mmcv's `RoIAlign(aligned=True, sampling_ratio=2)` does.

    A bin is a weighted sum of map cells, which `embedding_bag` computes for all channels at once.
    That is several times as fast on a CPU as the stock operators, which go channel by channel, and
    it can end each image's map where the image ends, so that context never reads a batch's padding.

    Args:
        maps: One (N, C, H, W) map for each of `strides`, the finest first.
        image_shapes: Each image's height and width without padding.
        finest_scale: RoIs with a side under twice this use the first map, as in mmdet.
    """

    def __init__(
        self,
        *,
        maps: Sequence[Tensor],
        strides: Sequence[int],
        image_shapes: Sequence[Sequence[int]],
        finest_scale: float = 56,
    ) -> None:
        cells = [level.permute(0, 2, 3, 1).flatten(0, 2) for level in maps]
        self._cells = (torch.cat(cells) if len(cells) > 1 else cells[0]).float().contiguous()
        device = self._cells.device
        self.channels, self._finest_scale = self._cells.shape[1], finest_scale
        self._strides = torch.tensor(strides, device=device)
        self._map_shapes = torch.tensor([level.shape[2:] for level in maps], device=device)
        self._image_shapes = torch.tensor([shape[:2] for shape in image_shapes], device=device)
        self._level_starts = torch.tensor([0, *map(len, cells)], device=device).cumsum(0)

    def __call__(self, rois: Tensor, size: tuple[int, int], context: float = 0.0) -> Tensor:
        """(R, 5) rows of image index and corners to (R, C, *size), fp32 and channels-last."""
        if not len(rois):
            return self._cells[:0, :, None, None].expand(-1, -1, *size)
        image = rois[:, 0].long()
        top_left, bottom_right = rois[:, [2, 1]].float(), rois[:, [4, 3]].float()
        sides = bottom_right - top_left
        level = self._level(sides)
        stride, map_shape = self._strides[level, None], self._map_shapes[level]
        extent = torch.minimum(map_shape, (self._image_shapes[image] / stride).ceil().long())
        start, length = (top_left - sides * context / 2) / stride, sides * (1 + context) / stride
        (rows, row_weights), (columns, column_weights) = (
            _taps(start[:, axis], length[:, axis], extent[:, axis], size[axis]) for axis in (0, 1)
        )
        first_cell = self._level_starts[level] + image * map_shape.prod(dim=1)
        rows = first_cell[:, None, None] + rows * map_shape[:, 1, None, None]
        # (RoI, bin row, bin column, row tap, column tap)
        cells = rows[:, :, None, :, None] + columns[:, None, :, None, :]
        weights = row_weights[:, :, None, :, None] * column_weights[:, None, :, None, :]
        bins = F.embedding_bag(
            cells.flatten(3).flatten(0, 2),
            self._cells,
            per_sample_weights=weights.flatten(3).flatten(0, 2),
            mode="sum",
        )
        return bins.view(len(rois), *size, self.channels).permute(0, 3, 1, 2)

    def _level(self, sides: Tensor) -> Tensor:
        octave = torch.log2(sides.prod(dim=1).sqrt() / self._finest_scale + 1e-6)
        return octave.floor().long().clamp(0, len(self._strides) - 1)


def _taps(start: Tensor, length: Tensor, extent: Tensor, bins: int) -> tuple[Tensor, Tensor]:
    """The cells that each bin reads along one axis, and their weights; both (R, bins, taps)."""
    count = bins * _SAMPLES_PER_BIN_SIDE
    steps = (torch.arange(count, device=start.device) + 0.5) / count
    points = start[:, None] + length[:, None] * steps - 0.5  # a cell's value lies at its centre
    inside = (points >= -1) & (points <= extent[:, None])
    below = points.floor()
    # Clamped as integers, so that a diverged RPN's NaN ends in a NaN loss and not in a bad index.
    cells = torch.stack([below, below + 1], dim=2).long().clamp(min=0)
    cells = torch.minimum(cells, extent[:, None, None] - 1)
    weights = torch.stack([below + 1 - points, points - below], dim=2) * inside[..., None]
    return cells.view(len(start), bins, -1), weights.view(len(start), bins, -1) / (count / bins)
