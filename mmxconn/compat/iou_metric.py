"""mmseg's `IoUMetric` takes over 20 bytes a pixel, and counts in floats, which stop at 2**24."""

from mmseg.evaluation import IoUMetric
from torch import Tensor

_PIXELS_AT_ONCE = 2**22


def count_in_parts(metric: object) -> None:
    """Make an `IoUMetric` do so on large images. Any other metric stays as it is."""
    if getattr(metric, "intersect_and_union", None) is IoUMetric.intersect_and_union:
        vars(metric)["intersect_and_union"] = _summed_over_parts


def _summed_over_parts(predicted: Tensor, true: Tensor, *settings: int) -> tuple[Tensor, ...]:
    if predicted.shape != true.shape or true.numel() <= _PIXELS_AT_ONCE:
        return IoUMetric.intersect_and_union(predicted, true, *settings)
    parts = zip(*(each.flatten().split(_PIXELS_AT_ONCE) for each in (predicted, true)), strict=True)
    counts = [IoUMetric.intersect_and_union(*part, *settings) for part in parts]
    return tuple(sum(others, first) for first, *others in zip(*counts, strict=True))
