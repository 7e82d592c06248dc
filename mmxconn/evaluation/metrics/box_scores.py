"""What every source with boxes is scored by, beside its own `metrics`."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from mmengine.evaluator import BaseMetric

from mmxconn.evaluation.coco_map import coco_scores, mean_scores
from mmxconn.evaluation.curves import Curve
from mmxconn.evaluation.metrics.box_samples import detections_of, ground_truth_of, read_sample
from mmxconn.evaluation.protocols import PLAIN
from mmxconn.evaluation.scoring import class_curves
from mmxconn.evaluation.thresholds import scores_at


class BoxScores(BaseMetric):
    """COCO's mAP in percent. Afterwards the main rank has each class's curve in `curves`."""

    def __init__(self, source: str, classes: Sequence[str], *, by_size: bool = True) -> None:
        super().__init__(prefix=source)
        self.classes, self.by_size = list(classes), by_size
        self.curves: dict[str, Curve] = {}
        self._coco_scores: dict[str, dict[str, float]] = {}

    def process(self, data_batch: Any, data_samples: Sequence[dict]) -> None:
        self.results.extend(read_sample(sample, with_truth=True) for sample in data_samples)

    def compute_metrics(self, results: list) -> dict[str, float]:
        self.curves, self._coco_scores = {}, {}
        samples = sorted(results, key=lambda sample: sample.order)
        truth = ground_truth_of(samples, self.classes)
        detections = detections_of(samples, range(len(self.classes)))
        self._coco_scores = coco_scores(truth, detections, by_size=self.by_size)
        for label, name in enumerate(self.classes):
            (self.curves[name],) = class_curves(truth, detections, label, PLAIN, PLAIN.subsets)
        return mean_scores(self._coco_scores.values())

    def by_class(self, thresholds: Mapping[str, float]) -> dict[str, dict[str, float]]:
        return {
            name: self._coco_scores.get(name, {}) | scores_at(curve, thresholds[name])
            for name, curve in self.curves.items()
        }


def means_at_thresholds(by_class: Mapping[str, Mapping[str, float]]) -> dict[str, float]:
    """Over the classes that have a box."""
    scored = [scores for scores in by_class.values() if scores["counted_boxes"]]
    keys = ("box_precision", "box_recall", "box_F1") if scored else ()
    return {key: fmean(scores[key] for scores in scored) for key in keys}
