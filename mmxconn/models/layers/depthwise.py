"""Depthwise convolutions that train quickly on a CPU."""

import torch
from torch import Tensor, nn


class DepthwiseConv2d(nn.Conv2d):
    """Learns in fp32 on a CPU, where oneDNN's bf16 gradients of it take up to 100 times as long."""

    def forward(self, x: Tensor) -> Tensor:
        if not (self.training and x.is_cpu):
            return super().forward(x)
        with torch.autocast("cpu", enabled=False):
            return super().forward(x.float()).to(x.dtype)


def speed_up_depthwise(network: nn.Module) -> None:
    for layer in network.modules():
        if type(layer) is nn.Conv2d and 1 < layer.groups == layer.in_channels:
            layer.__class__ = DepthwiseConv2d
