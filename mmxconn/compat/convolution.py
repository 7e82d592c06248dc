"""oneDNN's convolutions: their private core, weights laid out once, and a layout that crashes."""

import platform
from collections.abc import Callable
from functools import lru_cache

import torch
from torch import Tensor, nn

# The method of `nn.Conv2d` that takes the input, weight and bias. Subclasses add to `forward`.
CORE = "_conv_forward"


def can_pack(conv: nn.Conv2d) -> bool:
    """ARM builds list oneDNN too, but lack this operator's kernels."""
    is_x86 = platform.machine().lower() in ("x86_64", "amd64")
    return is_x86 and torch.backends.mkldnn.is_available() and conv.weight.device.type == "cpu"


def is_safe_channels_last(model: nn.Module) -> bool:
    """On AVX2, oneDNN's gradient of a strided 1x1 convolution of under 8 channels writes beyond
    its buffer in that layout, and the process crashes."""
    return not any(
        conv.kernel_size == (1, 1) and max(conv.stride) > 1 and conv.in_channels // conv.groups < 8
        for conv in model.modules()
        if isinstance(conv, nn.Conv2d)
    )


def packed_convolution(
    conv: nn.Conv2d, weight: Tensor, bias: Tensor | None, relu: bool
) -> Callable[..., Tensor]:
    """A core for `conv` with other weights, whose type its output has."""
    geometry = conv.padding, conv.stride, conv.dilation, conv.groups
    dtype = weight.dtype
    operator, activation = torch.ops.mkldnn._convolution_pointwise.default, ("none", "relu")[relu]

    # oneDNN's layout depends on the input's size, and going from one to another can take forty
    # times as long as the convolution. From the plain weights it is quick.
    @lru_cache(maxsize=1)
    def packed_for(shape: torch.Size) -> Tensor:
        return torch.ops.mkldnn._reorder_convolution_weight(weight, *geometry, list(shape))

    def run(x: Tensor, *own_weights: object) -> Tensor:
        x = x.to(dtype, memory_format=torch.channels_last)
        return operator(x, packed_for(x.shape), bias, *geometry, activation, [], "")

    return run
