"""What one stream adds to the other's map."""

import torch
from torch import Tensor, nn

from mmxconn.errors import InputError
from mmxconn.registry import MODELS


@MODELS.register_module()
class CrossConnection(nn.Conv2d):
    """`ReLU(conv1x1(x))`.

    The default `init_std` starts next to the single-task networks. The paper's 0.1 wipes out their
    features, and zero would get no gradient through the ReLU.
    """

    def __init__(self, *, in_channels: int, out_channels: int, init_std: float = 0.001) -> None:
        super().__init__(in_channels, out_channels, kernel_size=1)
        nn.init.normal_(self.weight, std=init_std)
        nn.init.zeros_(self.get_parameter("bias"))

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input).relu_()


@MODELS.register_module()
class CrossStitch(nn.Module):
    """`ReLU(scale * x)`, with one learned scale for each channel.

    The scales start positive: `x` comes out of a ReLU, so a negative one would get no gradient.
    """

    def __init__(self, *, in_channels: int, out_channels: int, init_scale: float = 0.01) -> None:
        super().__init__()
        if in_channels != out_channels:
            raise InputError(
                f"cross-stitch needs streams of equal width, got {in_channels} and {out_channels}"
            )
        self.scale = nn.Parameter(torch.full((in_channels,), init_scale))

    def forward(self, x: Tensor) -> Tensor:
        return (x * self.scale.to(x.dtype)[:, None, None]).relu_()
