"""Boxes as YOLO's text files, which labelling tools and training read."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mmxconn.atomic import atomic_write
from mmxconn.datasets.formats.input_files import InputFile
from mmxconn.inference.prediction import Prediction
from mmxconn.names import printable


class YoloFiles:
    """Numbers the classes as `names_file` does, to which it adds those that are new."""

    def __init__(
        self, names_file: Path, classes: Sequence[str], least_scores: np.ndarray, with_scores: bool
    ) -> None:
        text = InputFile.on_disk(names_file).read_text() if names_file.exists() else ""
        names = text.splitlines()
        # A line break in a name would renumber the classes after it.
        classes = [name if name.splitlines() == [name] else printable(name) for name in classes]
        names += [name for name in classes if name not in names]
        with atomic_write(names_file) as file:
            file.write("".join(f"{name}\n" for name in names).encode())
        self._numbers = [names.index(name) for name in classes]
        self._least_scores, self._with_scores = least_scores, with_scores

    def write(self, prediction: Prediction, shape: tuple[int, ...], path: Path) -> None:
        """An image without a box gets an empty file."""
        rows, size = [], np.array([shape[1], shape[0]])
        for box, score, label in prediction.detections():
            if score < self._least_scores[label]:
                continue
            first, last = np.clip(np.reshape(box, (2, 2)) / size, 0, 1)
            if (last > first).all():
                values = [*(first + last) / 2, *(last - first), *[score] * self._with_scores]
                rows.append(f"{self._numbers[label]} {' '.join(f'{v:.6f}' for v in values)}\n")
        with atomic_write(path) as file:
            file.write("".join(rows).encode())
