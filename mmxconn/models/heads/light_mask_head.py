"""A decode head that works down from the coarsest map to the finest."""

from collections.abc import Sequence
from typing import Any

import torch.nn.functional as F
from mmcv.cnn import ConvModule
from mmseg.models.decode_heads.decode_head import BaseDecodeHead
from torch import Tensor, nn

from mmxconn.registry import MODELS


@MODELS.register_module()
class LightMaskHead(BaseDecodeHead):
    """On each map, it adds what the coarser ones gave and applies one 3x3 convolution.

    It is `channels` wide, and half that on the finest map, which has three quarters of the cells.
    The other arguments are those of mmseg's heads.
    """

    def __init__(self, *, channels: int = 64, dropout_ratio: float = 0, **kwargs: Any) -> None:
        super().__init__(
            channels=channels // 2,
            dropout_ratio=dropout_ratio,
            input_transform="multiple_select",
            **kwargs,
        )
        widths = [channels // 2] + [channels] * (len(self.in_channels) - 1)
        self.laterals = nn.ModuleList(
            ConvModule(inputs, width, 1, norm_cfg=self.norm_cfg, act_cfg=None)
            for inputs, width in zip(self.in_channels, widths, strict=True)
        )
        self.convs = nn.ModuleList(
            ConvModule(width, finer, 3, padding=1, norm_cfg=self.norm_cfg, act_cfg=self.act_cfg)
            for width, finer in zip(widths, [widths[0], *widths], strict=False)
        )

    def forward(self, inputs: Sequence[Tensor]) -> Tensor:
        levels = zip(self._transform_inputs(inputs), self.laterals, self.convs, strict=True)
        coarser = None
        for level, lateral, conv in reversed(list(levels)):
            x = lateral(level)
            if coarser is not None:
                x = x + F.interpolate(
                    coarser, x.shape[2:], mode="bilinear", align_corners=self.align_corners
                )
            coarser = conv(x)
        return self.cls_seg(coarser)

    def loss_by_feat(self, logits: Tensor, samples: Sequence[Any]) -> dict[str, Tensor]:
        """mmseg's, less the pixel accuracy, which is slow and waits for a GPU."""
        labels = self._stack_batch_gt(samples)
        logits = F.interpolate(
            logits, labels.shape[2:], mode="bilinear", align_corners=self.align_corners
        )
        weight = self.sampler.sample(logits, labels) if self.sampler else None
        is_list = isinstance(self.loss_decode, nn.ModuleList)
        losses: dict[str, Tensor] = {}
        for loss in self.loss_decode if is_list else [self.loss_decode]:
            value = loss(logits, labels[:, 0], weight=weight, ignore_index=self.ignore_index)
            losses[loss.loss_name] = losses.get(loss.loss_name, 0) + value
        return losses
