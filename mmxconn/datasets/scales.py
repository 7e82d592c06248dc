"""The scale at which a model sees an image: one rule for tests, predictions and exported files."""

from collections.abc import Sequence
from typing import TypedDict

import numpy as np

_SIZES_KEPT = 256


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


def scale_for(choices: Sequence[SourceScale], width: int, height: int) -> float:
    """That of the source with the image closest in size, as a ratio. The first wins a tie."""
    if len(choices) == 1:
        return choices[0]["scale"]

    def distance(choice: SourceScale) -> float:
        return np.abs(np.log(np.divide(choice["sizes"], (width, height)))).sum(axis=1).min()

    return min(choices, key=distance)["scale"]
