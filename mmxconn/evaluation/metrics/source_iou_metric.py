"""mmseg's `IoUMetric` as a source runs it: with the same scores, and each class's too."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from mmseg.evaluation import IoUMetric


class SourceIoUMetric(IoUMetric):
    """Keeps an image's counts for its own classes alone, where mmseg has four tensors of all.

    Attributes:
        by_class: Afterwards, on the main rank: the table that mmseg only logs, without its NaNs.
    """

    by_class: dict[str, dict[str, float]] = {}

    def process(self, data_batch: Any, data_samples: Sequence[dict]) -> None:
        first = len(self.results)
        super().process(data_batch, data_samples)
        for index in range(first, len(self.results)):
            areas = torch.stack(self.results[index]).numpy()
            labels = np.flatnonzero(areas.any(axis=0))
            self.results[index] = np.vstack([labels, areas[:, labels]], dtype=areas.dtype)

    def areas(self, result: np.ndarray) -> np.ndarray:
        """An image's intersection, union, predicted and true pixels, by class."""
        areas = np.zeros((4, len(self.dataset_meta["classes"])), result.dtype)
        areas[:, result[0].astype(int)] = result[1:]
        return areas

    def compute_metrics(self, results: list) -> dict[str, float]:
        if self.format_only:
            return super().compute_metrics(results)
        totals = tuple(torch.from_numpy(sum(map(self.areas, results))))
        columns = self.total_area_to_metrics(*totals, self.metrics, self.nan_to_num, self.beta)
        del columns["aAcc"]
        self.by_class = {
            name: {
                key: round(float(np.round(100 * values[label], 2)), 2)
                for key, values in columns.items()
                if not math.isnan(values[label])
            }
            for label, name in enumerate(self.dataset_meta["classes"])
        }
        return super().compute_metrics([totals])
