"""From a decode head's logits to a label for each pixel of the original image.

The labels are those of resizing the logits and then taking the best class. But between cells that
agree on their best class every pixel has it too, so only pixels near a boundary are worked out.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from mmxconn.datasets.formats.masks import IGNORED

_VALUES_AT_ONCE = 2**24  # pixels times classes
_INT64_PIXELS = 2**22


class Taps(NamedTuple):
    """The cells that each pixel along an axis is a weighted sum of. Both are (k, pixels)."""

    cells: Tensor
    weights: Tensor

    def of(self, pixels: Tensor) -> "Taps":
        return Taps(self.cells.index_select(1, pixels), self.weights.index_select(1, pixels))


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
    logits: Tensor,
    sizes: Sequence[Sequence[int]],
    align_corners: bool,
    least_probability: float = 0,
    padded: Sequence[int] | None = None,
) -> Tensor:
    """The (1, H, W) best classes of (C, h, w) logits, resized to the input and then the original.

    They are int64, as mmseg's are; a large image's are uint8.

    Args:
        sizes: The input's, and the original's.
        least_probability: A pixel whose best class has less is unlabelled.
        padded: The input's size with its padding, if the logits cover that too.
    """
    size, (height, width) = sizes[0], sizes[-1]
    device = logits.device
    rows, columns = (
        taps(torch.arange(original, device=device), cells, whole, scaled, original, align_corners)
        for cells, whole, scaled, original in zip(
            logits.shape[1:], padded or size, size, sizes[-1], strict=True
        )
    )
    dtype = torch.long if height * width <= _INT64_PIXELS else _label_type(logits)
    labels = logits.new_empty((1, height, width), dtype=dtype)
    band = max(1, _VALUES_AT_ONCE // (width * len(logits)))
    for top in range(0, height, band):
        own = Taps(*(each[:, top : top + band] for each in rows))
        labels[0, top : top + band] = best_classes(logits, own, columns, least_probability)
    return labels


def taps(
    pixels: Tensor, cells: Any, padded: Any, scaled: Any, original: Any, align_corners: bool
) -> Taps:
    """Bilinear resizing from `cells` to `padded`, a cut to `scaled`, and resizing to `original`.

    While tracing, the lengths are tensors, and `original is scaled` says that they are equal.
    """
    if original is scaled or (isinstance(original, int) and original == scaled):
        return _neighbours(pixels, cells, padded, align_corners)
    inner = _neighbours(pixels, scaled, original, align_corners)
    outer = _neighbours(inner.cells, cells, padded, align_corners)
    # Two adjacent pixels of the input lie among three cells at most.
    first, last = outer.cells[0, 0], outer.cells[1, 1]
    weights = outer.weights * inner.weights
    return Taps(
        torch.stack([first, torch.minimum(first + 1, last), last]),
        torch.stack([(weights * (outer.cells == first + n)).sum(dim=(0, 1)) for n in range(3)]),
    )


def _neighbours(pixels: Tensor, before: Any, after: Any, align_corners: bool) -> Taps:
    """As `F.interpolate` finds them. The result has one more dimension in front, of 2."""
    before, after = (torch.zeros_like(pixels, dtype=torch.float) + n for n in (before, after))
    if align_corners:
        positions = pixels * ((before - 1) / (after - 1).clamp(min=1))
    else:
        positions = ((pixels + 0.5) * (before / after) - 0.5).clamp(min=0)
    lower = positions.floor()
    cells = torch.stack([lower, torch.minimum(lower + 1, before - 1)]).long()
    return Taps(cells, torch.stack([1 - (positions - lower), positions - lower]))


def best_classes(logits: Tensor, rows: Taps, columns: Taps, least: float = 0) -> Tensor:
    """The labels of the pixels that `rows` and `columns` describe. It traces for any size."""
    top, dtype = rows.cells[0, 0], _label_type(logits)
    rows = Taps(rows.cells - top, rows.weights)
    # Classes come last, so that each cell's logits are one run of memory.
    cells = logits[:, top : top + rows.cells[-1, -1] + 1].permute(2, 1, 0).contiguous()
    wide = _weighted(cells.flatten(1), columns).reshape(-1, cells.shape[2])
    height, width = cells.shape[1], columns.cells.shape[1]
    wide_labels = _decided(wide, least).to(dtype).reshape(width, height).t().contiguous()
    labels, *others = (wide_labels.index_select(0, each) for each in rows.cells.unbind())
    in_doubt = labels != others[0]
    for other in others[1:]:
        in_doubt = in_doubt | (labels != other)
    if least:  # between two doubtful cells, a class may be more likely than in either
        in_doubt = in_doubt | (labels == IGNORED)
    y, x = in_doubt.nonzero().unbind(dim=1)
    own = rows.of(y)
    found = _decided(_weighted(wide, Taps(own.cells + x * height, own.weights)), least)
    return labels.flatten().scatter(0, y * width + x, found.to(dtype)).reshape(-1, width)


def _weighted(table: Tensor, at: Taps) -> Tensor:
    first, *others = (
        table.index_select(0, cells).mul_(weights[:, None])
        for cells, weights in zip(at.cells.unbind(), at.weights.unbind(), strict=True)
    )
    for other in others:
        first = first.add_(other)
    return first


def _decided(logits: Tensor, least: float) -> Tensor:
    labels = logits.argmax(dim=1)
    if not least:
        return labels
    return labels.masked_fill_(logits.softmax(dim=1).amax(dim=1) < least, IGNORED)


def _label_type(logits: Tensor) -> torch.dtype:
    return torch.uint8 if len(logits) <= 256 else torch.int32
