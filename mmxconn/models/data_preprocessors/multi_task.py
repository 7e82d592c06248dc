"""Turns a list of samples into one normalised batch."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmdet.models import DetDataPreprocessor
from mmengine.model import ImgDataPreprocessor
from mmengine.structures import PixelData

from mmxconn.registry import MODELS


class _WithoutWaiting(ImgDataPreprocessor):
    """The same training batch as mmengine's, which waits for a GPU six times for each image."""

    def forward(self, data: dict, training: bool = False) -> dict:
        if not training or not self._enable_normalize:
            return super().forward(data, training)
        images, samples = (
            [each.to(self.device, non_blocking=self.device.type == "cuda") for each in data[key]]
            for key in ("inputs", "data_samples")
        )
        sides = (max(image.shape[axis] for image in images) for axis in (1, 2))
        size = [side + -side % self.pad_size_divisor for side in sides]
        shape = (len(images), len(images[0]), *size)
        inputs = self.mean.new_full(shape, self.pad_value, dtype=torch.float)
        for row, image in zip(inputs, images, strict=True):
            own = row[:, : image.shape[1], : image.shape[2]]
            own.copy_(image.flip(0) if self._channel_conversion else image)
            own.sub_(self.mean).div_(self.std)
        return dict(inputs=inputs, data_samples=samples)


@MODELS.register_module()
class MultiTaskDataPreprocessor(DetDataPreprocessor, _WithoutWaiting):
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
