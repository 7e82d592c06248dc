"""A whole dataset's boxes as flat arrays, one row a box: what every scoring format is read into.

Boxes are float64 `[left, top, width, height]`. `images` and `labels` index the ground truth's
`image_ids` and `class_names`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mmxconn.errors import InputError

ANY_CLASS = -1  # The label of an ignore region that applies to every class.
MAX_COORDINATE = 1e9
PERSON_NAMES = ("person", "pedestrian")

ImageId = int | str


@dataclass(frozen=True, kw_only=True)
class Detections:
    images: np.ndarray
    boxes: np.ndarray
    scores: np.ndarray
    labels: np.ndarray

    def select(self, rows: np.ndarray) -> "Detections":
        return Detections(
            images=self.images[rows],
            boxes=self.boxes[rows],
            scores=self.scores[rows],
            labels=self.labels[rows],
        )


@dataclass(frozen=True, kw_only=True)
class GroundTruth:
    """Every image, the empty ones too, in the order that breaks ties between equal scores."""

    source: str
    image_ids: Sequence[ImageId]
    image_names: Sequence[str]
    class_names: Sequence[str]
    category_ids: Sequence[int | str]
    images: np.ndarray
    boxes: np.ndarray
    labels: np.ndarray
    ignored: np.ndarray
    # The visible share of each box: inf where it is marked unoccluded, NaN where nothing is said.
    visibility: np.ndarray
    # Each image's width and height, where the format states them.
    image_sizes: Sequence[tuple[int, int] | None] = ()

    def select_boxes(self, rows: np.ndarray) -> "GroundTruth":
        return replace(
            self,
            images=self.images[rows],
            boxes=self.boxes[rows],
            labels=self.labels[rows],
            ignored=self.ignored[rows],
            visibility=self.visibility[rows],
        )

    def select_images(self, images: Sequence[int]) -> "GroundTruth":
        """Keep these images, renumbered in the given order."""
        new_index = np.full(len(self.image_ids), -1)
        new_index[list(images)] = np.arange(len(images))
        kept = self.select_boxes(new_index[self.images] >= 0)
        return replace(
            kept,
            image_ids=[self.image_ids[image] for image in images],
            image_names=[self.image_names[image] for image in images],
            image_sizes=[self.image_sizes[image] for image in images if self.image_sizes],
            images=new_index[kept.images],
        )


def person_label(class_names: Sequence[str], source: str) -> int:
    """Find the class that the pedestrian benchmarks score."""
    if len(class_names) == 1:
        return 0
    labels = [label for label, name in enumerate(class_names) if name.lower() in PERSON_NAMES]
    if len(labels) != 1:
        raise InputError(
            f"{source}: expected one class named 'person' or 'pedestrian', got {list(class_names)}"
        )
    return labels[0]


def to_xywh(corners: np.ndarray) -> np.ndarray:
    """Rows of x1, y1, x2, y2 as the boxes of these tables."""
    corners = corners.astype(np.float64).reshape(-1, 4)
    return np.hstack([corners[:, :2], corners[:, 2:] - corners[:, :2]])


def visible_share(boxes: np.ndarray, visible_boxes: np.ndarray) -> np.ndarray:
    """The visible area over the whole; inf for an all-zero box, Caltech's mark for unoccluded."""
    areas = boxes[:, 2] * boxes[:, 3]
    visible_areas = visible_boxes[:, 2] * visible_boxes[:, 3]
    shares = np.divide(visible_areas, areas, out=np.zeros(len(boxes)), where=areas != 0)
    return np.where(visible_boxes.any(axis=1), shares, np.inf)


def check_boxes(
    boxes: np.ndarray, locate: Callable[[int], str], scores: np.ndarray | None = None
) -> None:
    """Refuse boxes that would be scored as something they aren't. `locate` names a row's place."""
    faults = {
        "is not finite": ~np.isfinite(boxes).all(axis=1),
        f"lies beyond {MAX_COORDINATE:g} pixels": (np.abs(boxes) > MAX_COORDINATE).any(axis=1),
        "has a negative width or height": (boxes[:, 2:] < 0).any(axis=1),
    }
    for fault, rows in faults.items():
        if rows.any():
            row = int(rows.argmax())
            raise InputError(f"{locate(row)}: the box [x, y, w, h] = {boxes[row].tolist()} {fault}")
    if scores is not None and not np.isfinite(scores).all():
        row = int(np.isfinite(scores).argmin())
        score = "NaN" if np.isnan(scores[row]) else "infinite"
        raise InputError(f"{locate(row)}: the score is {score}; expected a finite number")
