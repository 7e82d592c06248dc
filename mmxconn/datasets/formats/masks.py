"""Decodes label images into class indices."""

from collections.abc import Mapping
from pathlib import Path

import cv2
import numpy as np

from mmxconn.errors import InputError
from mmxconn.datasets.formats.images import open_image

IGNORED = 255
_UNKNOWN = 254


def read_mask(path: str | Path, labels: Mapping[int, int]) -> np.ndarray:
    """Return the uint8 class of each pixel. `labels` maps the file's values to classes."""
    with open_image(path) as image:
        if image.mode not in ("L", "P"):
            raise InputError(f"{path}: expected one 8-bit id for each pixel, got mode {image.mode}")
        values = np.asarray(image)
    table = np.full(256, _UNKNOWN, np.uint8)
    table[list(labels)] = list(labels.values())
    mask = cv2.LUT(values, table)
    if (unknown := mask == _UNKNOWN).any():
        raise InputError(
            f"{path}: unknown label values {np.unique(values[unknown]).tolist()}; "
            f"expected some of {sorted(labels)}"
        )
    return mask
