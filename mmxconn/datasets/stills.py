"""Finds the frames of a video that were also saved as images, as they are for labelling."""

from functools import partial

import cv2
import numpy as np

from mmxconn.console.progress import progress
from mmxconn.datasets.base import FrameDataset
from mmxconn.datasets.contents import digest

_SIDE = 16
_MOST_DIFFERENCE = 0.3  # of two thumbnails of length 1; unrelated ones differ by about 1.4
_SHAPE_TOLERANCE = 0.02


def frames_saved_in(videos: FrameDataset, images: FrameDataset) -> list[int]:
    """For each of `images` that looks like frames of `videos`, the index of the nearest.

    No more than that, since all frames of a fixed camera look alike.
    """
    frames = np.flatnonzero(["frame_number" in frame for frame in videos.frames()])
    if not len(frames):
        return []
    shapes = np.unique(np.divide(*videos.image_sizes()[frames].T))
    gaps = np.abs(np.divide(*images.image_sizes().T)[:, None] / shapes - 1)
    stills = np.flatnonzero(gaps.min(axis=1) < _SHAPE_TOLERANCE)
    if not len(stills):
        return []
    of_frames, found = _thumbnails(videos, frames), []
    for still in _thumbnails(images, stills):
        nearest = (of_frames @ still).argmax()
        if still.any() and np.linalg.norm(of_frames[nearest] - still) < _MOST_DIFFERENCE:
            found.append(int(frames[nearest]))
    return found


def _thumbnails(dataset: FrameDataset, indices: np.ndarray) -> np.ndarray:
    """Less their mean and of length 1, since decoders differ in brightness and contrast."""
    name = f"thumbnails {digest(dataset.rows[indices].tobytes())}"
    pixels = dataset.listing.derived(name, partial(_read_thumbnails, dataset, indices))
    pixels = pixels - pixels.mean(axis=1, keepdims=True)
    return pixels / np.linalg.norm(pixels, axis=1, keepdims=True).clip(min=1)


def _read_thumbnails(dataset: FrameDataset, indices: np.ndarray) -> np.ndarray:
    thumbnails = []
    for index in progress(indices.tolist(), "Comparing frames"):
        grey = cv2.cvtColor(dataset.decode_image(dataset.get_data_info(index)), cv2.COLOR_BGR2GRAY)
        small = cv2.resize(grey.astype(np.float32), (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
        thumbnails.append(small.ravel())
    return np.array(thumbnails)
