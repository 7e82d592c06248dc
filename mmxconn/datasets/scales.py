"""The scale at which a model sees an image: one rule for tests, predictions and exported files."""

from collections.abc import Sequence
from typing import TypedDict

import cv2
import numpy as np

_SIZES_KEPT = 256
# Distances between sizes: sums of the two sides' log ratios.
SAME_SIZE = 1e-5
_OTHER_CAMERA = 0.3


class SourceScale(TypedDict):
    """A source that taught a task: its scale, and the widths and heights of its images."""

    source: str
    scale: float
    sizes: list[list[int]]


def only_scale(scale: float) -> list[SourceScale]:
    """The choices that give every image `scale`."""
    return [SourceScale(source="", scale=float(scale), sizes=[])]


def typical_sizes(sizes: np.ndarray) -> list[list[int]]:
    """The most frequent of the (width, height) rows."""
    distinct, counts = np.unique(sizes, axis=0, return_counts=True)
    return distinct[np.argsort(-counts, kind="stable")[:_SIZES_KEPT]].tolist()


def near_miss_cost(choice: SourceScale) -> float:
    """Added to the distance of a size that the source doesn't have.

    A camera gives one size, so an image that is only near it more likely belongs to a collection
    of photos of many sizes, if those come about as close.
    """
    return _OTHER_CAMERA / len(choice["sizes"])


def scale_for(choices: Sequence[SourceScale], width: int, height: int) -> float:
    """That of the source with the image closest in size, as a ratio. The first wins a tie."""
    if len(choices) == 1:
        return choices[0]["scale"]

    def distance(choice: SourceScale) -> float:
        least = np.abs(np.log(np.divide(choice["sizes"], (width, height)))).sum(axis=1).min()
        return least + near_miss_cost(choice) * (least > SAME_SIZE)

    return min(choices, key=distance)["scale"]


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
