"""Estimates how many points a file loses against the fp32 one, on images without labels.

The fp32 file's confidence stands in for the truth. So a swap between two outputs that it holds
equally likely costs nothing, and one against an output that it is sure of costs in full.
"""

from collections import defaultdict
from typing import Any

import numpy as np
import torch
from scipy.special import expit, logit, softmax
from torchvision.ops import box_iou

from mmxconn.evaluation.curves import reference_points
from mmxconn.inference.model_info import ModelInfo

# Detectors are surer than their scores say. A box at its class's threshold is as likely true as
# not, and its odds grow with this power of its score's.
_SURENESS = 4
_THRESHOLDS = 0.2, 0.9  # a lower one is of a class that the model has not learnt
_SAME_OBJECT_IOU = 0.5
_SURE = 0.9
_LEAST_SURE_BOXES, _LEAST_CELLS = 5, 30  # for a class to be judged
_FPPI = reference_points(0.01, 1)


class ExpectedLoss:
    def __init__(self, info: ModelInfo) -> None:
        self._classes, self._thresholds, self._images = info.classes, info.least_scores(), 0
        # For fp32 and the other: by class, each box's score and its chance of being true.
        self._boxes: tuple[dict, dict] = defaultdict(list), defaultdict(list)
        # For both, by class: the expected cells that are found, that are predicted, and that are.
        self._areas = np.zeros((2, 3, len(info.classes.get("seg", ()))))

    def add_boxes(self, exact: Any, other: Any) -> None:
        """Both are predictions with boxes."""
        self._images += 1
        # Lists of one length were probably cut at a limit, just above what only the other has.
        is_cut = len(exact.scores) == len(other.scores) > 0
        for label, threshold in enumerate(self._thresholds):
            own, others = exact.labels == label, other.labels == label
            chances = _chance(exact.scores[own], threshold)
            self._boxes[0][label] += zip(exact.scores[own], chances, strict=True)
            inherited = _inherited(other.boxes[others], exact.boxes[own], chances)
            if is_cut:
                inherited = inherited.clip(min=_chance(exact.scores.min(), threshold))
            self._boxes[1][label] += zip(other.scores[others], inherited, strict=True)

    def add_logits(self, exact: np.ndarray, other: np.ndarray) -> None:
        """Both are (classes, height, width)."""
        chances = softmax(exact.reshape(len(exact), -1), axis=0)
        for areas, logits in zip(self._areas, (exact, other), strict=True):
            labels = logits.argmax(axis=0).ravel()
            right = np.take_along_axis(chances, labels[None], axis=0)[0]
            found, predicted = (np.bincount(labels, each, len(exact)) for each in (right, None))
            areas += found, predicted, chances.sum(axis=1)

    def points(self) -> dict[str, float]:
        """By score: the mean loss of the classes that can be judged."""
        points = {}
        groups = [[label] for label in self._judged("det")]
        rare = [label for label in self._boxes[0] if [label] not in groups]
        if self._are_enough(rare):  # together
            groups.append(rare)
        if groups:
            exact, other = np.mean(list(map(self._box_scores, groups)), axis=0)
            points.update({"AP50": exact[0] - other[0], "miss rate": other[1] - exact[1]})
        if labels := self._judged("seg"):
            found, predicted, true = self._areas[:, :, labels].transpose(1, 0, 2)
            exact, other = (100 * found / (predicted + true - found)).mean(axis=1)
            points["mIoU"] = exact - other
        return points

    def unjudged(self) -> list[str]:
        """The classes of which the images show too little."""
        return [
            f"{name} ({task})"
            for task, names in self._classes.items()
            for judged in [self._judged(task)]
            for label, name in enumerate(names)
            if label not in judged
        ]

    def _judged(self, task: str) -> list[int]:
        if task == "seg":
            return np.flatnonzero(self._areas[0, 0] >= _LEAST_CELLS).tolist()
        return [label for label in self._boxes[0] if self._are_enough([label])]

    def _are_enough(self, labels: list[int]) -> bool:
        return bool((self._chances(0, labels) > _SURE).sum() >= _LEAST_SURE_BOXES)

    def _chances(self, file: int, labels: list[int]) -> np.ndarray:
        """By falling score."""
        boxes = sorted((box for label in labels for box in self._boxes[file][label]), reverse=True)
        return np.array([chance for _, chance in boxes])

    def _box_scores(self, labels: list[int]) -> list[tuple[float, float]]:
        """AP and log-average miss rate, of both files."""
        scores, objects = [], self._chances(0, labels).sum()
        for chances in (self._chances(file, labels) for file in range(2)):
            found = np.append(0, chances.cumsum())
            ranks = np.arange(len(found))
            precision = (chances * (found[:-1] + 1) / ranks[1:]).sum() / objects
            missed = 1 - np.interp(_FPPI, (ranks - found) / self._images, found) / objects
            scores.append(
                (100 * precision, 100 * np.exp(np.log(missed.clip(0.5 / objects)).mean()))
            )
        return scores


def _chance(scores: np.ndarray, threshold: float) -> np.ndarray:
    return expit(_SURENESS * (logit(scores) - logit(np.clip(threshold, *_THRESHOLDS))))


def _inherited(boxes: np.ndarray, exact: np.ndarray, chances: np.ndarray) -> np.ndarray:
    """Each box, the best first, takes the chance of the likeliest free one that it overlaps."""
    is_same = (box_iou(torch.tensor(boxes), torch.tensor(exact)) >= _SAME_OBJECT_IOU).numpy()
    free, taken = chances.copy(), np.zeros(len(boxes))
    for row in np.flatnonzero(is_same.any(axis=1)):
        offered = free * is_same[row]
        if offered[best := offered.argmax()]:
            taken[row], free[best] = offered[best], 0
    return taken
