"""Each class's least score of a box that counts, and how a detector does at it."""

from collections.abc import Mapping, Sequence
from typing import TypedDict

import numpy as np

from mmxconn.evaluation.curves import Curve

DEFAULT_THRESHOLD = 0.5  # for a model that has none stored
MIN_BOXES = 10  # with fewer, the best F1 follows one or two lucky boxes


class Thresholds(TypedDict):
    """As a checkpoint's `meta` has them."""

    thresholds: dict[str, float]  # for every box class, or for none
    rare_classes: list[str]  # those that share the common one


def choose_thresholds(curves: Sequence[Mapping[str, Curve]], classes: Sequence[str]) -> Thresholds:
    """`curves` has each source's held-out results, for the classes that it labels.

    A class with too few boxes, or with none found, gets the best threshold for all classes at once.
    """
    common = best_threshold([curve for source in curves for curve in source.values()])
    if common is None:
        return Thresholds(thresholds={}, rare_classes=[])
    own = {}
    for name in classes:
        of_class = [source[name] for source in curves if name in source]
        has_enough = sum(curve.box_count for curve in of_class) >= MIN_BOXES
        if has_enough and (threshold := best_threshold(of_class)) is not None:
            own[name] = threshold
    return Thresholds(
        thresholds={name: own.get(name, common) for name in classes},
        rare_classes=[name for name in classes if name not in own],
    )


def best_threshold(curves: Sequence[Curve]) -> float | None:
    """The one with the best F1 over all these curves' boxes, or None if none was found.

    It lies midway between the last score kept and the first dropped, so that the rounding of
    another precision or runtime moves neither across it.
    """
    if not any(curve.hits.any() for curve in curves):
        return None
    scores = np.concatenate([curve.scores for curve in curves])
    order = np.argsort(-scores)
    scores, found = scores[order], np.concatenate([curve.hits for curve in curves])[order].cumsum()
    f1 = 2 * found / (np.arange(1, len(found) + 1) + sum(curve.box_count for curve in curves))
    f1[:-1][scores[:-1] == scores[1:]] = 0  # no threshold parts equal scores
    last = int(f1.argmax())
    around = scores[last : last + 2]
    # A float32, as the scores are that it will be compared with.
    middle = float(np.float32(around.mean()))
    return middle if around[-1] < middle <= around[0] else float(around[0])


def scores_at(curve: Curve, threshold: float) -> dict[str, float]:
    """Precision is 0 where nothing is predicted. A class without a box has the counts alone."""
    kept = curve.hits[curve.scores >= threshold]
    found, boxes = int(kept.sum()), curve.box_count
    counts = dict(counted_boxes=boxes, found_boxes=found, false_boxes=len(kept) - found)
    if not boxes:
        return dict(threshold=threshold, **counts)
    return dict(
        threshold=threshold,
        box_precision=100 * found / max(len(kept), 1),
        box_recall=100 * found / boxes,
        box_F1=200 * found / (len(kept) + boxes),
        **counts,
    )
