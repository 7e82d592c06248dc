"""Counts what became of a source's boxes, in memory that doesn't grow with its images."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from mmxconn.report.box_outcomes import Boxes, Fate, Outcomes, outcomes_of
from mmxconn.report.worst import Worst

# The thresholds at which curves have a point. They crowd at both ends, as scores do.
LEVELS = np.append(0, 1 / (1 + np.exp(-np.linspace(-7, 12, 761))))
_IMAGES_AT_ONCE = 64  # matching one takes nearly as long
_WORST_IMAGES, _OF_EACH_CLASS = 12, 3
_BOXES_SHOWN = 150  # of each kind in an image


@dataclass(frozen=True, kw_only=True)
class BoxExample:
    index: int
    truth: Boxes
    fates: np.ndarray
    guessed_labels: np.ndarray  # for each true box: of the prediction that found or confused it
    guessed_scores: np.ndarray
    false: Boxes
    counts: tuple[int, int, int]  # found, missed and false, also those that are not kept


class BoxTally:
    """Call `finish` after the last `add`.

    Attributes:
        confusion: True classes by predicted ones, at the thresholds. The last is the background.
        fates: For each class, how many of its true boxes had each `Fate`.
        hits, false: For each class, its predictions from each of `LEVELS` up to the next.
        log_sides: For each class, the sum over its true boxes.
    """

    def __init__(self, thresholds: Sequence[float]) -> None:
        self.thresholds, classes = np.array(thresholds, np.float32), len(thresholds)
        self.images = 0
        self.confusion = np.zeros((classes + 1, classes + 1), np.int64)
        self.fates = np.zeros((classes, Fate.IGNORED), np.int64)
        self.hits, self.false = np.zeros((2, classes, len(LEVELS)), np.int64)
        self.log_sides = np.zeros(classes)
        self.worst: Worst[BoxExample] = Worst(
            classes, of_each=_OF_EACH_CLASS, overall=_WORST_IMAGES
        )
        self._waiting: list[tuple[int, np.ndarray, np.ndarray]] = []

    def add(self, index: int, truth: np.ndarray, predicted: np.ndarray) -> None:
        """Rows of x1, y1, x2, y2, label and score, which is 0 for an ignore region."""
        self._waiting.append((index, truth, predicted))
        if len(self._waiting) == _IMAGES_AT_ONCE:
            self.finish()

    def finish(self) -> None:
        if not self._waiting:
            return
        indices, true_rows, predicted_rows = zip(*self._waiting, strict=True)
        self._waiting = []
        classes = len(self.thresholds)
        truth, predicted = _gathered(true_rows), _gathered(predicted_rows)
        truth = truth[(truth.scores == 0) | np.isin(truth.labels, range(classes))]
        predicted = predicted[np.isin(predicted.labels, range(classes))]
        predicted = predicted[np.argsort(-predicted.scores, kind="stable")]
        is_sure = predicted.scores >= self.thresholds[predicted.labels]
        outcomes = outcomes_of(truth, predicted, is_sure)
        self.images += len(indices)
        self._count(truth, predicted, outcomes, is_sure)
        self._keep_worst(indices, truth, predicted, outcomes, is_sure)

    def merge(self, other: "BoxTally") -> None:
        for name in ("images", "confusion", "fates", "hits", "false", "log_sides"):
            setattr(self, name, getattr(self, name) + getattr(other, name))
        self.worst.merge(other.worst)

    def _count(
        self, truth: Boxes, predicted: Boxes, outcomes: Outcomes, is_sure: np.ndarray
    ) -> None:
        levels = np.searchsorted(LEVELS[1:], predicted.scores, side="right")
        for counts, rows in ((self.hits, outcomes.is_hit), (self.false, outcomes.is_false)):
            np.add.at(counts, (predicted.labels[rows], levels[rows]), 1)

        is_counted = outcomes.fates != Fate.IGNORED
        truth, fates = truth[is_counted], outcomes.fates[is_counted]
        np.add.at(self.fates, (truth.labels, fates), 1)
        areas = np.prod(truth.corners[:, 2:] - truth.corners[:, :2], axis=1)
        np.add.at(self.log_sides, truth.labels, np.log(np.maximum(areas, 1)) / 2)

        takers = np.where(fates <= Fate.CONFUSED, outcomes.partners[is_counted], -1)
        np.add.at(self.confusion, (truth.labels, np.append(predicted.labels, -1)[takers]), 1)
        is_on_nothing = outcomes.is_false & is_sure
        is_on_nothing[takers[takers >= 0]] = False
        np.add.at(self.confusion[-1], predicted.labels[is_on_nothing], 1)

    def _keep_worst(
        self,
        indices: Sequence[int],
        truth: Boxes,
        predicted: Boxes,
        outcomes: Outcomes,
        is_sure: np.ndarray,
    ) -> None:
        missed = truth[~np.isin(outcomes.fates, (Fate.FOUND, Fate.IGNORED))]
        false = predicted[outcomes.is_false & is_sure]
        errors = np.zeros((len(indices), len(self.thresholds) + 1))
        for boxes in (missed, false):
            np.add.at(errors, (boxes.images, boxes.labels), 1)
        errors[:, -1] = errors.sum(axis=1)
        # A class's misses say more of it than its false boxes do.
        errors[missed.images, missed.labels] += 1e6
        for image, index in enumerate(indices):
            example = partial(_example, index, image, truth, predicted, outcomes, false)
            self.worst.offer(index, errors[image], example)


def _example(
    index: int, image: int, truth: Boxes, predicted: Boxes, outcomes: Outcomes, false: Boxes
) -> BoxExample:
    rows = np.flatnonzero(truth.images == image)
    fates, false = outcomes.fates[rows], false[false.images == image]
    found, ignored = (int((fates == each).sum()) for each in (Fate.FOUND, Fate.IGNORED))
    misses_first = np.argsort(np.isin(fates, (Fate.FOUND, Fate.IGNORED)), kind="stable")
    rows = rows[misses_first[:_BOXES_SHOWN]]
    return BoxExample(
        index=index,
        truth=truth[rows],
        fates=outcomes.fates[rows],
        guessed_labels=np.append(predicted.labels, -1)[outcomes.partners[rows]],
        guessed_scores=np.append(predicted.scores, 0)[outcomes.partners[rows]],
        false=false[np.arange(min(len(false.labels), _BOXES_SHOWN))],
        counts=(found, len(fates) - found - ignored, len(false.labels)),
    )


def _gathered(by_image: Sequence[np.ndarray]) -> Boxes:
    rows = np.concatenate(by_image)
    images = np.repeat(np.arange(len(by_image)), [len(each) for each in by_image])
    is_sound = np.isfinite(rows).all(axis=1) & (rows[:, 2:4] >= rows[:, :2]).all(axis=1)
    rows = rows[is_sound]  # it is for the metrics to refuse the others
    return Boxes(
        images=images[is_sound],
        corners=rows[:, :4].astype(float),
        labels=rows[:, 4].astype(np.int64),
        scores=rows[:, 5],
    )
