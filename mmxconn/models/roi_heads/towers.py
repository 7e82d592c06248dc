"""The layers that one cascade stage runs on its pooled RoIs.

A tower is built with `in_channels` and `roi_size`, has `out_channels`, and returns a map for each
RoI. The stage averages that map.
"""

from typing import Any

from mmdet.models.roi_heads import ResLayer
from mmengine.model import BaseModule
from torch import Tensor, nn

from mmxconn.errors import InputError
from mmxconn.models.backbones.bninception import InceptionLayers
from mmxconn.models.weights import load_pretrained
from mmxconn.registry import MODELS


def _check_channels(tower: nn.Module, got: int, expected: int) -> None:
    if got != expected:
        raise InputError(f"{type(tower).__name__} reads {expected} channels; in_channels is {got}")


@MODELS.register_module()
class BNInceptionTower(InceptionLayers):
    """Modules 4e, 5a and 5b, which follow `BNInception`'s default output."""

    def __init__(
        self, *, in_channels: int, roi_size: tuple[int, int], pretrained: str | None
    ) -> None:
        super().__init__(first="4e", last="5b", pretrained=pretrained)
        _check_channels(self, in_channels, self.in_channels)

    def forward(self, x: Tensor) -> Tensor:
        for name in self.module_names:
            x = self.run_module(name, x)
        return x


@MODELS.register_module()
class ResNetTower(ResLayer):
    """A ResNet's `layer4`, with frozen BatchNorm. It follows the same ResNet's `layer3`.

    Args:
        pretrained: A Hugging Face model or a file with torchvision's key names, or None.
        stride: Of the first block; 1 suits small RoI sizes.
    """

    def __init__(
        self,
        *,
        in_channels: int,
        roi_size: tuple[int, int],
        depth: int,
        pretrained: str | None,
        stride: int = 2,
    ) -> None:
        if depth not in (depths := (18, 34, 50, 101, 152)):
            raise InputError(f"ResNetTower's depth is {depth}; expected one of {depths}")
        super().__init__(depth, stride=stride, norm_cfg=dict(type="BN", requires_grad=False))
        first: Any = self.layer4[0]
        _check_channels(self, in_channels, first.conv1.in_channels)
        self.out_channels, self.pretrained = 512 * first.expansion, pretrained

    def init_weights(self) -> None:
        if self.pretrained:
            load_pretrained(self, self.pretrained)
        else:
            super().init_weights()


@MODELS.register_module()
class LightTower(BaseModule):
    """For a backbone with no layers left to copy, such as VGG's or an FPN.

    A 1x1 convolution to `channels`, then a linear layer over the whole RoI. Layers this shallow
    would lose where things are in the RoI if their map were averaged.
    """

    def __init__(
        self,
        *,
        in_channels: int,
        roi_size: tuple[int, int],
        channels: int = 128,
        out_channels: int = 256,
    ) -> None:
        super().__init__()
        self.out_channels = out_channels
        # On channels-last bins a 1x1 convolution is a linear layer, which takes any number of
        # RoIs without the cost of planning a convolution for each new number.
        self.reduce = nn.Linear(in_channels, channels)
        self.combine = nn.Linear(channels * roi_size[0] * roi_size[1], out_channels)

    def init_weights(self) -> None:
        for layer in (self.reduce, self.combine):
            nn.init.xavier_uniform_(layer.weight)
            nn.init.zeros_(layer.bias)

    def forward(self, x: Tensor) -> Tensor:
        bins = self.reduce(x.permute(0, 2, 3, 1)).relu()
        return self.combine(bins.flatten(1)).relu()[:, :, None, None]
