"""mmdet's grid of points calls `torch.meshgrid` in a way that makes torch warn."""

import torch
from mmdet.models.task_modules import MlvlPointGenerator
from torch import Tensor


class PointGrid(MlvlPointGenerator):
    def _meshgrid(self, x: Tensor, y: Tensor, row_major: bool = True) -> tuple[Tensor, Tensor]:
        yy, xx = (each.reshape(-1) for each in torch.meshgrid(y, x, indexing="ij"))
        return (xx, yy) if row_major else (yy, xx)
