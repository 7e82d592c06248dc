"""Keeps what a comparison needs from a test: each score on resamples of the images, and curves."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from statistics import fmean
from typing import Any

import numpy as np
from mmengine.hooks import Hook

from mmxconn.errors import InputError
from mmxconn.evaluation.bootstrap import image_draws
from mmxconn.evaluation.metrics import DetectionRate, MissRate
from mmxconn.evaluation.metrics.source_iou_metric import SourceIoUMetric
from mmxconn.evaluation.scoring import SubsetResult

MISS_RATE = "miss rate"
_RESAMPLES = 500
_CURVE_POINTS = 81

# From how often each image counts, to the scores by name.
Scorer = Callable[[np.ndarray], dict[str, float]]


class ResamplingHook(Hook):
    """After a test, `scores` and `curves` hold plain data."""

    def __init__(self) -> None:
        self.scores: list[dict[str, Any]] = []
        self.curves: dict[str, dict[str, list[float]]] = {}

    def after_test_epoch(self, runner: Any, metrics: dict[str, float] | None = None) -> None:
        for source, evaluator in runner.test_loop.evaluators.items():
            results = {metric: runner.test_loop.results.get(metric) for metric in evaluator.metrics}
            for task, count, scorer in self._scorers(source, results):
                resamples = [scorer(draws) for draws in islice(image_draws(count), _RESAMPLES)]
                for name, value in scorer(np.ones(count, int)).items():
                    resampled = [each.get(name, math.nan) for each in resamples]
                    measured = dict(value=value, resampled=resampled, images=count)
                    self.scores.append(dict(task=task, source=source, name=name, **measured))

    def _scorers(self, source: str, by_metric: dict) -> Iterator[tuple[str, int, Scorer]]:
        for metric, results in by_metric.items():
            if isinstance(metric, MissRate) and metric.subset_results:
                headline = metric.subset_results[0]
                self.curves.setdefault(source, _curve(headline))
                yield "det", headline.image_count, partial(_detection_scores, headline)
            elif isinstance(metric, DetectionRate):
                yield "seg", len(results), partial(_instance_scores, metric, np.array(results))
            elif isinstance(metric, SourceIoUMetric) and results:
                areas = np.array([metric.areas(image)[:2] for image in results], float)
                yield "seg", len(results), partial(_mean_iou, areas)


def _detection_scores(result: SubsetResult, draws: np.ndarray) -> dict[str, float]:
    rates = result.class_miss_rates(draws)
    if not rates:
        return {}
    scores = {MISS_RATE: fmean(rates.values())}
    if not result.protocol.official:
        scores["AP50"] = fmean(100 * result.curves[name].average_precision(draws) for name in rates)
    return scores


def _instance_scores(
    metric: DetectionRate, counts: np.ndarray, draws: np.ndarray
) -> dict[str, float]:
    scores = {}
    with suppress(InputError):  # a resample without an instance
        pooled = metric.compute_metrics([np.tensordot(draws, counts, 1)])
        for name in metric.classes:
            scores[f"{name} IoU"] = pooled[f"{name}_IoU"]
            scores[f"{name} Detection Rate"] = pooled[f"{name}_detection_rate"]
    return scores


def _mean_iou(areas: np.ndarray, draws: np.ndarray) -> dict[str, float]:
    """As in mmseg, a class that is neither labelled nor predicted doesn't count."""
    intersections, unions = np.tensordot(draws, areas, 1)
    present = unions > 0
    return {"mIoU": 100 * fmean(intersections[present] / unions[present])} if present.any() else {}


def _curve(result: SubsetResult) -> dict[str, list[float]]:
    references = result.protocol.references
    fppi = tuple(np.geomspace(references[0], references[-1], _CURVE_POINTS).tolist())
    rates = [curve.miss_rates_at(fppi, floored=True) for curve in result.curves.values()]
    return dict(fppi=list(fppi), miss_rates=np.mean(rates, axis=0).tolist())
