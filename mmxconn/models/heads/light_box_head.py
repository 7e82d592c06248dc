"""A dense head without anchors, for many classes and sizes."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from mmcv.cnn import ConvModule
from mmdet.models.dense_heads.base_dense_head import BaseDenseHead
from mmdet.models.task_modules import DistancePointBBoxCoder
from mmengine.config import ConfigDict
from mmengine.model import bias_init_with_prob, normal_init
from mmengine.structures import InstanceData
from torch import Tensor, nn

from mmxconn.compat.point_grid import PointGrid
from mmxconn.errors import InputError
from mmxconn.models.heads.assignment import are_in_any, assign, padded_boxes, quality_focal_loss
from mmxconn.models.heads.overlaps import generalised_iou, iou
from mmxconn.registry import MODELS

_BOX_WEIGHT = 2.0
_FIRST_LOG_DISTANCE = 0.7  # so that a box starts four cells wide
_LARGEST_LOG_DISTANCE = 8.0


@MODELS.register_module()
class LightBoxHead(BaseDenseHead):
    """Each cell gives a score for each class, and its distances to a box's four sides.

    All levels share the weights, and so there is no BatchNorm. A score learns its box's IoU, so
    that the best placed box wins NMS.
    """

    use_sigmoid_cls = True
    loss_cls = None  # mmdet's `predict_by_feat` asks it for an activation of its own

    def __init__(
        self,
        *,
        num_classes: int,
        in_channels: int,
        strides: Sequence[int],
        feat_channels: int = 64,
        stacked_convs: int = 2,
        train_cfg: ConfigDict | None = None,
        test_cfg: ConfigDict | None = None,
    ) -> None:
        super().__init__()
        if train_cfg:
            raise InputError("LightBoxHead chooses its own samples; drop model.train_cfg.rpn")
        self.num_classes = self.cls_out_channels = num_classes
        self.strides, self.test_cfg = list(strides), test_cfg
        self.prior_generator = PointGrid(self.strides)
        self.bbox_coder = DistancePointBBoxCoder()
        widths = [in_channels] + [feat_channels] * stacked_convs
        self.convs = nn.Sequential(*(ConvModule(*pair, 3, padding=1) for pair in pairwise(widths)))
        self.conv_cls = nn.Conv2d(widths[-1], num_classes, 1)
        self.conv_reg = nn.Conv2d(widths[-1], 4, 1)
        normal_init(self.conv_cls, std=0.01, bias=bias_init_with_prob(0.01))
        normal_init(self.conv_reg, std=0.01, bias=_FIRST_LOG_DISTANCE)

    def forward(self, maps: Sequence[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        """By level: the logits, and the distances left, up, right and down in input pixels."""
        features = [self.convs(level) for level in maps]
        distances = [
            self.conv_reg(level).float().clamp(max=_LARGEST_LOG_DISTANCE).exp() * stride
            for level, stride in zip(features, self.strides, strict=True)
        ]
        return [self.conv_cls(level) for level in features], distances

    def loss_by_feat(
        self,
        logits: Sequence[Tensor],
        distances: Sequence[Tensor],
        objects: Sequence[InstanceData],
        metas: Sequence[dict],
        ignored: Sequence[InstanceData | None] = (),
        unknown: Tensor | None = None,
    ) -> dict[str, Tensor]:
        """No absence is taught in `ignored` regions, nor of the `unknown` (images, classes)."""
        sizes = [level.shape[2:] for level in logits]
        levels = self.prior_generator.grid_priors(sizes, device=logits[0].device, with_stride=True)
        cells, scores, sides = torch.cat(levels), _by_cell(logits), _by_cell(distances)
        boxes = torch.cat([cells[:, :2] - sides[..., :2], cells[:, :2] + sides[..., 2:]], dim=2)
        truth = assign(cells, scores, boxes, objects)

        ious = iou(boxes.detach(), truth.boxes) * truth.is_object
        classes = torch.arange(self.num_classes, device=scores.device)
        is_label = (truth.labels[..., None] == classes) & truth.is_object[..., None]
        is_spared = torch.zeros_like(is_label) if unknown is None else unknown[:, None]
        if any(ignored):
            in_region = are_in_any(cells, padded_boxes(ignored, boxes))
            is_spared = is_spared | (in_region & ~truth.is_object)[..., None]
        of_scores = quality_focal_loss(scores, is_label * ious[..., None]) * (is_label | ~is_spared)
        of_boxes = (1 - generalised_iou(boxes, truth.boxes)) * ious
        total = ious.sum().clamp(min=1)
        return dict(
            loss_cls=of_scores.sum() / total, loss_bbox=_BOX_WEIGHT * of_boxes.sum() / total
        )


def _by_cell(levels: Sequence[Tensor]) -> Tensor:
    """(images, the cells of all levels, channels)"""
    return torch.cat([level.permute(0, 2, 3, 1).flatten(1, 2) for level in levels], dim=1)
