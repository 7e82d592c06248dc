"""What a trained model says of an image."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np


@dataclass(frozen=True, kw_only=True)
class Prediction:
    """In the original image's pixels. The fields of a task that wasn't run are None."""

    boxes: np.ndarray | None = None  # (N, 4) x1, y1, x2, y2, the best first
    scores: np.ndarray | None = None
    labels: np.ndarray | None = None
    label_map: np.ndarray | None = None  # (H, W) uint8
    path: Path | None = None  # None for an array
    frame: int | None = None  # in a video, from 0

    def detections(self) -> Iterator[tuple[list[float], float, int]]:
        """Each box with its score and label."""
        columns = (np.asarray(each).tolist() for each in (self.boxes, self.scores, self.labels))
        return zip(*columns, strict=True)
