"""From a decode head's logits to a label for each pixel of the original image."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

_VALUES_AT_ONCE = 2**24


def class_logits(output: Tensor | Sequence[Tensor]) -> Tensor:
    """Of a decode head's output. `DAHead` and `EncHead` add more to it, for their losses."""
    return output if isinstance(output, Tensor) else output[0]


@torch.no_grad()
def label_map(logits: Tensor, sizes: list[tuple[int, int]], align_corners: bool) -> Tensor:
    """Resize (C, h, w) logits to each of `sizes` in turn, and return the (1, H, W) best classes.

    A few classes at a time, because all of a large frame's logits would take gigabytes.
    """
    step = max(1, _VALUES_AT_ONCE // max(height * width for height, width in sizes))
    best = logits.new_full((1, *sizes[-1]), -torch.inf)
    labels = torch.zeros_like(best, dtype=torch.long)
    for first in range(0, len(logits), step):
        scores = logits[None, first : first + step].contiguous()
        for size in sizes:
            if size != scores.shape[2:]:
                scores = F.interpolate(scores, size, mode="bilinear", align_corners=align_corners)
        for offset, score in enumerate(scores.split(1, dim=1)):
            labels.masked_fill_(score[0] > best, first + offset)
            torch.maximum(best, score[0], out=best)
    return labels
