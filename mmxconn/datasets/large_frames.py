"""Loads a large training frame with no more pixels than its transforms need."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mmxconn.datasets.formats.reduction import Reduction
from mmxconn.datasets.frame_cache import FrameCache

LARGE_PIXELS = 2_500_000  # more than full HD, or a frame of Cityscapes

Decode = Callable[[], np.ndarray]


def largest_scale(transforms: Sequence[Any]) -> float | None:
    """The most that the pipeline enlarges a frame by. None if it needs the frame as it is.

    A transform that states its `largest_scale`, or that it `only_labels`, reads a frame's `large`.
    """
    first = next((each for each in transforms if not getattr(each, "only_labels", False)), None)
    return getattr(first, "largest_scale", None)


@dataclass(frozen=True)
class LargeFrame:
    """Under a frame's key `large`. Its image, mask and boxes are then all reduced."""

    reduction: Reduction
    cache: FrameCache | None
    name: str

    def image(self, decode: Decode) -> np.ndarray:
        return self._kept("image", lambda: self.reduction.image(decode()))

    def mask(self, kind: str, decode: Decode) -> np.ndarray:
        return self._kept(kind, lambda: self.reduction.mask(decode()))

    def _kept(self, kind: str, make: Decode) -> np.ndarray:
        return self.cache.get(f"{self.name}_{kind}", make) if self.cache else make()


def reduction_factor(frame: dict) -> int:
    return frame["large"].reduction.factor if "large" in frame else 1
