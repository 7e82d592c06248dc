"""Fits anchors to a dataset's boxes, and tells which boxes given anchors can reach."""

import numpy as np

_SCALE_STEP = 1.4


def fit_anchors(sizes: np.ndarray, zoom: tuple[float, float]) -> tuple[list[float], list[float]]:
    """Side lengths and height-to-width ratios that span the (width, height) rows of `sizes`."""
    smallest, largest = np.quantile(np.sqrt(sizes.prod(axis=1)), [0.03, 0.97]) * zoom
    count = int(np.ceil(np.log(largest / smallest) / np.log(_SCALE_STEP))) + 1
    sides = np.geomspace(smallest, largest, min(count, 12))
    ratios = np.quantile(sizes[:, 1] / sizes[:, 0], [0.1, 0.5, 0.9])
    if ratios[2] < 2 * ratios[0]:  # one shape is then within IoU 0.7 of nearly all
        ratios = ratios[1:2]
    return [round(side, 1) for side in sides.tolist()], [round(r, 3) for r in ratios.tolist()]


def best_anchor_iou(sizes: np.ndarray, anchor_sizes: np.ndarray) -> np.ndarray:
    """For each box, the IoU of the anchor that fits it best when both have the same centre."""
    best = np.zeros(len(sizes))
    for anchor in anchor_sizes:
        overlap = np.minimum(sizes, anchor).prod(axis=1)
        best = np.maximum(best, overlap / (sizes.prod(axis=1) + anchor.prod() - overlap))
    return best
