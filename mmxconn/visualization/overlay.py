"""Draws predictions over an image."""

from collections.abc import Sequence

import cv2
import numpy as np

_BOX_COLOUR = (0, 255, 255)


def draw_label_map(
    image: np.ndarray, label_map: np.ndarray, palette: Sequence[Sequence[int]]
) -> np.ndarray:
    """`image` is BGR, and `palette` RGB as in mmseg. Labels outside the palette are black."""
    colours = np.zeros((256, 3), np.uint8)
    colours[: len(palette)] = np.array(palette)[:, ::-1]
    return cv2.addWeighted(image, 0.5, colours[label_map], 0.5, 0)


def draw_boxes(image: np.ndarray, boxes: np.ndarray, scores: np.ndarray) -> np.ndarray:
    image = image.copy()
    for (left, top, right, bottom), score in zip(boxes.round().astype(int), scores, strict=True):
        cv2.rectangle(image, (left, top), (right, bottom), _BOX_COLOUR, 2)
        corner = (left, max(top - 4, 12))
        cv2.putText(image, f"{score:.2f}", corner, cv2.FONT_HERSHEY_SIMPLEX, 0.5, _BOX_COLOUR)
    return image
