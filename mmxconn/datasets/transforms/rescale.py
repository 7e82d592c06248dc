"""Brings a test image to the scale that the model trained at."""

from collections import defaultdict

import cv2
import numpy as np
from mmcv.transforms import BaseTransform

from mmxconn.datasets.scales import SourceScale, scale_for
from mmxconn.registry import TRANSFORMS


def resize_image(image: np.ndarray, width: int, height: int) -> np.ndarray:
    """Training and testing both resize here, so that the model sees the same blur in both."""
    if image.shape[:2] == (height, width):
        return image
    shrinking = width < image.shape[1]
    interpolation = cv2.INTER_AREA if shrinking else cv2.INTER_LINEAR
    return cv2.resize(image, (width, height), interpolation=interpolation)


def resize_mask(mask: np.ndarray, width: int, height: int) -> np.ndarray:
    return cv2.resize(mask, (width, height), interpolation=cv2.INTER_NEAREST_EXACT)


def rescaled(image: np.ndarray, scale: float) -> np.ndarray:
    return resize_image(image, *(max(1, round(side * scale)) for side in image.shape[1::-1]))


@TRANSFORMS.register_module()
class Rescale(BaseTransform):
    """Resizes the image alone. Labels stay in the original's coordinates, as predictions will.

    `scales` has each task's choices. Where the tasks' scales for an image differ, the result is a
    list: the frame once for each scale, with the `tasks` that it is for.
    """

    def __init__(self, *, scales: dict[str, list[SourceScale]]) -> None:
        self.scales = scales

    def transform(self, results: dict) -> dict | list[dict]:
        height, width = results["img"].shape[:2]
        tasks_by_scale = defaultdict(list)
        for task, choices in self.scales.items():
            tasks_by_scale[scale_for(choices, width, height)].append(task)
        views = []
        for scale, tasks in tasks_by_scale.items():
            image = rescaled(results["img"], scale)
            factors = (image.shape[1] / width, image.shape[0] / height)
            view = dict(img=image, img_shape=image.shape[:2], scale_factor=factors)
            views.append({**results, **view, "tasks": tuple(tasks)})
        return views if len(views) > 1 else views[0]
