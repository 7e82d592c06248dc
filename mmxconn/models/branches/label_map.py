"""From a decode head's logits to a label for each pixel of the original image."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from mmxconn.datasets.formats.masks import IGNORED

Size = tuple[int, int]

_VALUES_AT_ONCE = 2**24
_PIXELS_AT_ONCE = 2**22


def class_logits(head: Any, output: Tensor | Sequence[Tensor]) -> Tensor:
    """One for each class. `DAHead` and `EncHead` add more to their output, for their losses."""
    logits = output if isinstance(output, Tensor) else output[0]
    if head.out_channels > 1:
        return logits
    # mmseg's binary form: the second class wins where its sigmoid is above the head's threshold.
    bar = torch.tensor(head.threshold).logit(eps=1e-7).item()
    return torch.cat([torch.full_like(logits, bar), logits], dim=1)


@torch.no_grad()
def label_map(
    logits: Tensor, sizes: list[Size], align_corners: bool, least_probability: float = 0
) -> Tensor:
    """Resize (C, h, w) logits to each of `sizes` in turn, and return the (1, H, W) best classes.

    They are int64, as mmseg's are. A large image's are uint8, and are made in bands of rows.
    A pixel whose best class has less than `least_probability` is unlabelled.
    """
    if max(height * width for height, width in sizes) <= _PIXELS_AT_ONCE:
        return _best_classes(logits, sizes, align_corners, least_probability)
    dtype = torch.uint8 if len(logits) <= 256 else torch.int32
    labels = logits.new_empty((1, *sizes[-1]), dtype=dtype)
    heights = [logits.shape[1], *(height for height, _ in sizes)]
    band = max(1, _PIXELS_AT_ONCE // max(width for _, width in sizes) // 4)
    for rows in torch.arange(heights[-1], device=logits.device).split(band):
        # Bilinear resizing is one along the rows and one along the columns, in either order.
        taller = _resized_rows(logits, heights, rows, align_corners)
        widths = [(len(rows), width) for _, width in sizes]
        labels[:, rows] = _best_classes(taller, widths, align_corners, least_probability).to(dtype)
    return labels


def _resized_rows(logits: Tensor, heights: list[int], rows: Tensor, align_corners: bool) -> Tensor:
    """Some `rows` of the logits after `F.interpolate` has taken them through `heights`."""
    if len(heights) == 1:
        return logits[:, rows]
    before, after = heights[-2:]
    if align_corners:
        positions = rows * ((before - 1) / max(after - 1, 1))
    else:
        positions = ((rows + 0.5) * (before / after) - 0.5).clamp(min=0)
    above = positions.long()
    upper, lower = (
        _resized_rows(logits, heights[:-1], each.clamp(max=before - 1), align_corners)
        for each in (above, above + 1)
    )
    return upper.lerp_(lower, (positions - above)[:, None])


def _best_classes(logits: Tensor, sizes: list[Size], align_corners: bool, least: float) -> Tensor:
    """A few classes at a time, because all of a frame's logits could take gigabytes."""
    count = max(1, _VALUES_AT_ONCE // max(height * width for height, width in sizes))
    best = logits.new_full((1, *sizes[-1]), -torch.inf)
    total = best.clone() if least else None
    labels = torch.zeros_like(best, dtype=torch.long)
    for first in range(0, len(logits), count):
        scores = logits[None, first : first + count].contiguous()
        for size in sizes:
            if size != scores.shape[2:]:
                scores = F.interpolate(scores, size, mode="bilinear", align_corners=align_corners)
        for offset, score in enumerate(scores.split(1, dim=1)):
            labels.masked_fill_(score[0] > best, first + offset)
            torch.maximum(best, score[0], out=best)
            if total is not None:
                torch.logaddexp(total, score[0], out=total)
    return labels if total is None else labels.masked_fill_((best - total).exp() < least, IGNORED)
