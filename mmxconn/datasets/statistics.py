"""Figures that are read off a training set."""

import numpy as np

from mmxconn.datasets.base import FrameDataset
from mmxconn.datasets.subsample import evenly_spaced

_FRAMES_READ = 300


def class_pixels(dataset: FrameDataset) -> np.ndarray:
    """Each mask class's pixels, over evenly spaced frames."""
    dataset.full_init()
    return dataset.pixel_counts(evenly_spaced(dataset.rows.tolist(), _FRAMES_READ)).sum(axis=0)


def balanced_weights(pixels: np.ndarray) -> list[float]:
    """Root inverse frequency, with a mean of 1."""
    # A class that these frames lack is taken to be as rare as the rarest that they have.
    weights = np.maximum(pixels, min(pixels[pixels > 0], default=1)) ** -0.5
    return (weights / weights.mean()).round(4).tolist()


def box_sizes(dataset: FrameDataset) -> np.ndarray:
    """The (width, height) of every box that is not an ignore region, in the frames' pixels."""
    _, corners, _ = dataset.counted_boxes()
    return corners[:, 2:] - corners[:, :2]
