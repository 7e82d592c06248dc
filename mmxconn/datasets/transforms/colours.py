"""Changes a patch's colours at random."""

import cv2
import numpy as np
from mmcv.transforms import BaseTransform

from mmxconn.registry import TRANSFORMS

_GREY_OF_BGR = np.array([0.114, 0.587, 0.299])
_MID_GREY = 114


@TRANSFORMS.register_module()
class RandomColours(BaseTransform):
    """In one pass over the pixels, where mmseg's `PhotoMetricDistortion` makes a dozen.

    Args:
        brightness: The most grey levels that are added or taken away.
        contrast, saturation: The largest factor on each, either way.
        tint: The same for each channel by itself.
    """

    def __init__(
        self,
        *,
        brightness: float = 20,
        contrast: float = 1.25,
        saturation: float = 1.4,
        tint: float = 1.04,
    ) -> None:
        self.brightness = brightness
        self.factors = np.array([contrast, saturation, tint, tint, tint])

    def transform(self, results: dict) -> dict:
        contrast, saturation, *tints = self.factors ** np.random.uniform(-1, 1, len(self.factors))
        mix = contrast * (saturation * np.eye(3) + (1 - saturation) * _GREY_OF_BGR)
        offset = (1 - contrast) * _MID_GREY + self.brightness * np.random.uniform(-1, 1)
        matrix = np.diag(tints) @ np.column_stack([mix, np.full(3, offset)])
        results["img"] = cv2.transform(np.ascontiguousarray(results["img"]), matrix)
        return results
