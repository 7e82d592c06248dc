"""The images that int8 is fitted to."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mmxconn.datasets.formats.images import read_image
from mmxconn.datasets.formats.media import VIDEO_SUFFIXES, find_media
from mmxconn.datasets.scales import rescaled
from mmxconn.datasets.subsample import evenly_spaced
from mmxconn.errors import InputError
from mmxconn.inference.model_info import ModelInfo

_CALIBRATION_IMAGES, _CALIBRATION_SIDE = 32, 768


def calibration_files(inputs: Sequence[Path]) -> list[Path]:
    found = [path for each in inputs for path in find_media(each)]
    images = [path for path in found if path.suffix.lower() not in VIDEO_SUFFIXES]
    if inputs and not images:
        raise InputError(f"{', '.join(map(str, inputs))}: no images to calibrate on")
    return evenly_spaced(images, _CALIBRATION_IMAGES)


def middle(image: np.ndarray, scale: float) -> np.ndarray:
    """As much of the image as calibration has the memory for, at that scale."""
    side = round(_CALIBRATION_SIDE / scale)
    top, left = (max(0, (length - side) // 2) for length in image.shape[:2])
    return image[top : top + side, left : left + side].copy()


def pixels_of(files: Sequence[Path], info: ModelInfo, tasks: Sequence[str]) -> list[np.ndarray]:
    """RGB, at the scale that the whole of each image gets."""
    parts = []
    for path in files:
        image = read_image(path, pixel_range=info.pixel_range)
        (scale,) = info.passes(tasks, image.shape)
        parts.append(rescaled(middle(image, scale), scale)[..., ::-1].copy())
    return parts
