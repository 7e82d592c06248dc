"""Runs a backbone's first blocks on bands of rows, with the same result as on the whole image.

Their maps have the image's own resolution, and set the peak memory of a prediction.
"""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from mmxconn.models.backbones.stream import Block

_BAND_PIXELS = 2**18
_LEAST_ROWS = 64


def needs_bands(images: Tensor) -> bool:
    """Training keeps every map for the backward pass, and a trace can't hold a loop over rows."""
    if torch.is_grad_enabled() or torch.jit.is_tracing():
        return False
    return images[:, 0].numel() > 2 * _BAND_PIXELS


def run_in_bands(
    run: Callable[[Tensor], dict[str, Tensor]], images: Tensor, blocks: Sequence[Block]
) -> dict[str, Tensor]:
    """`run` takes images through `blocks`."""
    count, _, height, width = images.shape
    stride = blocks[-1].stride
    margin = math.ceil(sum(block.reach or 0 for block in blocks) / stride) * stride
    rows = max(_LEAST_ROWS, _BAND_PIXELS // (count * width)) // stride * stride
    whole: dict[str, Tensor] = {}
    for top in range(0, height, rows):
        start = max(0, top - margin)
        for name, part in run(images[:, :, start : top + rows + margin]).items():
            if name not in whole:
                shape = (count, math.ceil(height / stride), part.shape[3], part.shape[1])
                whole[name] = part.new_empty(shape).permute(0, 3, 1, 2)  # channels-last
            own = part[:, :, (top - start) // stride :][:, :, : rows // stride]
            whole[name][:, :, top // stride : (top + rows) // stride] = own
    return whole
