"""The table of classes that mmseg's `IoUMetric` logs, but leaves out of its scores."""

import math

import numpy as np
from mmseg.evaluation import IoUMetric


def scores_by_class(metric: IoUMetric, results: list) -> dict[str, dict[str, float]]:
    """Rounded as it rounds them. A score that the pixels leave undefined is left out."""
    if not results:  # `format_only`
        return {}
    areas = [sum(each) for each in zip(*results, strict=True)]
    columns = metric.total_area_to_metrics(*areas, metric.metrics, metric.nan_to_num, metric.beta)
    del columns["aAcc"]
    return {
        name: {
            key: round(float(np.round(100 * values[label], 2)), 2)
            for key, values in columns.items()
            if not math.isnan(values[label])
        }
        for label, name in enumerate(metric.dataset_meta["classes"])
    }
