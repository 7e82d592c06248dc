"""Brings a test image to the scale that the model trained at."""

import cv2
import numpy as np
from mmcv.transforms import BaseTransform

from mmxconn.registry import TRANSFORMS


def resize_image(image: np.ndarray, width: int, height: int) -> np.ndarray:
    """Training and testing both resize here, so that the model sees the same blur in both."""
    if image.shape[:2] == (height, width):
        return image
    shrinking = width < image.shape[1]
    interpolation = cv2.INTER_AREA if shrinking else cv2.INTER_LINEAR
    return cv2.resize(image, (width, height), interpolation=interpolation)


@TRANSFORMS.register_module()
class Rescale(BaseTransform):
    """Resizes the image alone. Labels stay in the original's coordinates, as predictions will."""

    def __init__(self, *, scale: float) -> None:
        self.scale = scale

    def transform(self, results: dict) -> dict:
        old_height, old_width = results["img"].shape[:2]
        height, width = (max(1, round(side * self.scale)) for side in (old_height, old_width))
        results.update(
            img=resize_image(results["img"], width, height),
            img_shape=(height, width),
            scale_factor=(width / old_width, height / old_height),
        )
        return results
