"""One timm model for both tasks."""

import math
from collections.abc import Collection

import torch
import torch.nn.functional as F
from mmengine.model import BaseModule
from torch import Tensor

from mmxconn.models.backbones.protocol import Maps, MapShape
from mmxconn.models.backbones.timm_models import (
    HUB,
    STRIDES,
    feature_extractor,
    input_layer,
    pretrained_weights,
    probe_image,
)
from mmxconn.models.weights import copy_weights
from mmxconn.registry import MODELS


@MODELS.register_module()
class TimmTrunk(BaseModule):
    """Gives both tasks the same four maps, at strides 4, 8, 16 and 32.

    A stride that the model lacks, as a ViT does, is resampled from its nearest map. Unlike a
    stream's, its BatchNorm layers learn, so several sources need `train_cfg.mixed`.

    Args:
        name: A timm model, such as `resnet34` or `resnet34.a1_in1k`.
        pretrained: `hub` for the weights of that name, a local file, or None for a random start.
        frozen_stride: The layers of the maps up to this stride are not trained.
    """

    def __init__(self, *, name: str, pretrained: str | None = HUB, frozen_stride: int = 0) -> None:
        super().__init__()
        self.name, self.pretrained = name, pretrained
        network, self._options = feature_extractor(name)
        self.renormalise, self.timm = input_layer(network), network
        self._strides, channels = network.feature_info.reduction(), network.feature_info.channels()
        self._is_nhwc = getattr(network, "output_fmt", None) == "NHWC"
        self._indices = [self._nearest_map(stride) for stride in STRIDES]
        shapes = [MapShape(channels[i], s) for i, s in zip(self._indices, STRIDES, strict=True)]
        self.map_shapes = dict(det=shapes, seg=shapes)
        self._freeze(frozen_stride)
        network.train()

    def _nearest_map(self, stride: int) -> int:
        """Of equally near ones, the deepest."""
        gaps = [abs(math.log(own / stride)) for own in self._strides]
        return min(reversed(range(len(gaps))), key=gaps.__getitem__)

    @torch.enable_grad()
    def _freeze(self, stride: int) -> None:
        """The weights that those maps have a gradient for, however the model is laid out."""
        count = sum(own <= stride for own in self._strides)
        if count and not torch.is_inference_mode_enabled():  # which has no gradients at all
            self.timm(probe_image())[count - 1].sum().backward()
            for weight in self.timm.parameters():
                if weight.grad is not None:
                    weight.requires_grad_(False).grad = None

    def init_weights(self) -> None:
        if self.pretrained:
            weights = pretrained_weights(self.name, self.pretrained, self._options)
            copy_weights(self.timm.state_dict(), weights, self.name)

    def forward(self, images: Tensor, tasks: Collection[str]) -> dict[str, Maps]:
        own, maps = self.timm(self.renormalise(images)), []
        for index, stride in zip(self._indices, STRIDES, strict=True):
            level = own[index].permute(0, 3, 1, 2) if self._is_nhwc else own[index]
            if self._strides[index] != stride:
                size = [(side + stride - 1) // stride for side in images.shape[2:]]
                level = F.interpolate(level, size, mode="bilinear")
            maps.append(level)
        return dict.fromkeys(tasks, tuple(maps))
