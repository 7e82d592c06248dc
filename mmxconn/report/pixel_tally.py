"""Counts what became of a source's pixels, in memory that doesn't grow with its images."""

import math
from dataclasses import dataclass

import numpy as np

from mmxconn.report.worst import Worst

_WORST_IMAGES = 6
_KEPT_SIDE = 480
_PIXELS_AT_ONCE = 2**22


@dataclass(frozen=True, kw_only=True)
class PixelExample:
    index: int
    truth: np.ndarray  # both are shrunk, and have the number of classes for any other value
    predicted: np.ndarray
    wrong_share: float
    most_missed: int  # a class


class PixelTally:
    """
    Attributes:
        confusion: True classes by predicted ones. The last column is for a predicted class that
            the source lacks. The last row is empty, as unlabelled pixels don't count.
        images: For each class, how many images have it.
    """

    def __init__(self, classes: int) -> None:
        self.confusion = np.zeros((classes + 1, classes + 1), np.int64)
        self.images = np.zeros(classes, np.int64)
        self.worst: Worst[PixelExample] = Worst(classes, of_each=1, overall=_WORST_IMAGES)

    def add(self, index: int, truth: np.ndarray, predicted: np.ndarray) -> None:
        classes = len(self.images)
        counts = _count_pairs(truth.ravel(), predicted.ravel(), classes)
        counts[-1] = 0
        self.confusion += counts
        true, right = counts.sum(axis=1)[:-1], counts.diagonal()[:-1]
        self.images += true > 0
        missed, false = true - right, counts.sum(axis=0)[:-1] - right
        badness = np.append(missed + false, missed.sum()) / max(true.sum(), 1)
        self.worst.offer(
            index,
            badness,
            lambda: PixelExample(
                index=index,
                truth=_shrunk(truth, classes),
                predicted=_shrunk(predicted, classes),
                wrong_share=float(badness[-1]),
                most_missed=int(missed.argmax()),
            ),
        )

    def merge(self, other: "PixelTally") -> None:
        self.confusion += other.confusion
        self.images += other.images
        self.worst.merge(other.worst)


def _count_pairs(truth: np.ndarray, predicted: np.ndarray, classes: int) -> np.ndarray:
    """Counts runs of equal pixels, which is several times as fast as counting each pixel."""
    counts = np.zeros((classes + 1) ** 2, np.int64)
    for start in range(0, len(truth), _PIXELS_AT_ONCE):
        rows, columns = (each[start : start + _PIXELS_AT_ONCE] for each in (truth, predicted))
        is_edge = np.ones(len(rows) + 1, bool)
        is_edge[1:-1] = (rows[1:] != rows[:-1]) | (columns[1:] != columns[:-1])
        (edges,) = is_edge.nonzero()
        firsts = edges[:-1]
        cells = _known(rows[firsts], classes) * (classes + 1) + _known(columns[firsts], classes)
        counts += np.bincount(cells, edges[1:] - firsts, len(counts)).astype(np.int64)
    return counts.reshape(classes + 1, -1)


def _known(labels: np.ndarray, classes: int) -> np.ndarray:
    # Read as unsigned, a label below 0 is a large one.
    return np.minimum(labels.astype(np.uint64), np.uint64(classes)).astype(np.int64)


def _shrunk(labels: np.ndarray, classes: int) -> np.ndarray:
    step = math.ceil(max(labels.shape) / _KEPT_SIDE)
    return _known(labels[::step, ::step], classes).astype(np.min_scalar_type(classes))
