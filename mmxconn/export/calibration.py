"""The images that int8 is fitted to."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from mmxconn.datasets.formats.images import read_image
from mmxconn.datasets.formats.media import VIDEO_SUFFIXES, find_media
from mmxconn.datasets.scales import rescaled
from mmxconn.datasets.subsample import evenly_spaced
from mmxconn.errors import InputError
from mmxconn.inference.model_info import ModelInfo

_CALIBRATION_IMAGES, _CALIBRATION_SIDE = 32, 768
_FEW_IMAGES = 16


def calibration_files(inputs: Sequence[Path]) -> tuple[list[Path], list[Path]]:
    """Those to fit to, and others to check on. A few have to serve for both."""
    found = [path for each in inputs for path in find_media(each)]
    images = [path for path in found if path.suffix.lower() not in VIDEO_SUFFIXES]
    if inputs and not images:
        raise InputError(f"{', '.join(map(str, inputs))}: no images to calibrate on")
    images = evenly_spaced(images, 2 * _CALIBRATION_IMAGES)
    return (images, images) if len(images) < _FEW_IMAGES else (images[::2], images[1::2])


def _middle(image: np.ndarray, scale: float) -> np.ndarray:
    """As much of the image as calibration has the memory for, at that scale."""
    side = round(_CALIBRATION_SIDE / scale)
    top, left = (max(0, (length - side) // 2) for length in image.shape[:2])
    return image[top : top + side, left : left + side].copy()


def pixels_of(files: Iterable[Path], info: ModelInfo, tasks: Sequence[str]) -> Iterator[np.ndarray]:
    """The middle of each image in RGB, at the scale that the whole of it gets."""
    for path in files:
        image = read_image(path, pixel_range=info.pixel_range)
        (scale,) = info.passes(tasks, image.shape)
        yield rescaled(_middle(image, scale), scale)[..., ::-1].copy()
