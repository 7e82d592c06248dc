"""Turns a list of samples into one normalised batch."""

from collections.abc import Sequence
from typing import Any

import torch.nn.functional as F
from mmdet.models import DetDataPreprocessor
from mmengine.structures import PixelData

from mmxconn.registry import MODELS


@MODELS.register_module()
class MultiTaskDataPreprocessor(DetDataPreprocessor):
    """mmdet's preprocessor, with ImageNet defaults and masks in the form that mmseg reads."""

    def __init__(
        self,
        *,
        mean: Sequence[float] = (123.675, 116.28, 103.53),
        std: Sequence[float] = (58.395, 57.12, 57.375),
        bgr_to_rgb: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(mean=mean, std=std, bgr_to_rgb=bgr_to_rgb, **kwargs)

    def forward(self, data: dict, training: bool = False) -> dict:
        batch = super().forward(data, training)
        height, width = batch["inputs"].shape[2:]
        for sample in batch["data_samples"] if training else ():
            if "gt_sem_seg" in sample:
                mask = sample.gt_sem_seg.data.long()
                padding = (0, width - mask.shape[2], 0, height - mask.shape[1])
                sample.gt_sem_seg = PixelData(data=F.pad(mask, padding, value=self.seg_pad_value))
        return {**data, **batch}
