"""Detection Rate: the share of instances of which a segmentation finds enough pixels."""

import numpy as np
from scipy import ndimage

THRESHOLD_TENTHS = np.arange(1, 10)


def connected_instances(mask: np.ndarray) -> np.ndarray:
    """Number the 8-connected components of a mask from 1."""
    return np.asarray(ndimage.label(mask, structure=np.ones((3, 3)))[0])


def count_detected(
    instances: np.ndarray, predicted: np.ndarray, *, min_height: int = 0
) -> tuple[int, np.ndarray]:
    """Count the instances, and those detected at each of the thresholds 0.1 to 0.9.

    `instances` holds one class's ids, and 0 elsewhere; `predicted` masks where it was predicted.
    """
    rows, columns = np.nonzero(instances)
    # Pixels come row by row, so an instance's first is in its top row.
    _, first_pixels, owners, sizes = np.unique(
        instances[rows, columns], return_index=True, return_inverse=True, return_counts=True
    )
    bottoms = np.zeros(len(sizes), dtype=np.int64)
    np.maximum.at(bottoms, owners, rows)
    counted = bottoms - rows[first_pixels] + 1 >= min_height
    found = np.bincount(owners[predicted[rows, columns]], minlength=len(sizes))
    # In integers, because as floats 3 of 10 pixels would fall short of 3 * 0.1.
    detected = 10 * found[counted, None] >= THRESHOLD_TENTHS * sizes[counted, None]
    return int(counted.sum()), detected.sum(axis=0)
