"""The miss rate against FPPI curve of one class, and the scores read from it."""

import math
from dataclasses import dataclass

import numpy as np

from mmxconn.errors import InputError


def reference_points(low: float, high: float) -> tuple[float, ...]:
    """FPPI values a quarter decade apart, from `low` up to `high`."""
    if not 0 < low <= high < math.inf:
        raise InputError(f"the FPPI range must have 0 < low <= high, got {low:g} to {high:g}")
    steps = math.floor(4 * (math.log10(high) - math.log10(low)) + 1e-9)
    # Rounded, so that 5 false positives in 50 images are at the point 0.1 and not a bit above it.
    return tuple(float(f"{low * 10 ** (step / 4):.12g}") for step in range(steps + 1))


@dataclass(frozen=True, kw_only=True)
class Curve:
    """The true and false positives by falling score; a point of the curve follows each."""

    hits: np.ndarray
    scores: np.ndarray
    images: np.ndarray
    boxes_per_image: np.ndarray  # Counted boxes, for every image.

    @property
    def box_count(self) -> int:
        return int(self.boxes_per_image.sum())

    @property
    def fppi(self) -> np.ndarray:
        return np.cumsum(~self.hits) / len(self.boxes_per_image)

    @property
    def miss_rates(self) -> np.ndarray:
        return 1 - np.cumsum(self.hits) / self.box_count

    def log_average_miss_rate(
        self, references: tuple[float, ...], *, floored: bool, draws: np.ndarray | None = None
    ) -> float:
        """The geometric mean, from 0 to 1, of the last points at or below the references.

        `floored` takes no point below half a missed box, since one zero would make the mean zero.
        `draws` is how often each image counts, in a resample; NaN if that holds no counted box.
        """
        if not (self.box_count if draws is None else draws @ self.boxes_per_image):
            return math.nan
        miss_rates = self.miss_rates_at(references, floored=floored, draws=draws)
        return float(np.exp(np.log(miss_rates).mean())) if miss_rates.all() else 0.0

    def miss_rates_at(
        self, references: tuple[float, ...], *, floored: bool, draws: np.ndarray | None = None
    ) -> np.ndarray:
        if draws is None:
            draws = np.ones_like(self.boxes_per_image)
        box_count = int(draws @ self.boxes_per_image)
        weights = draws[self.images]
        found = np.cumsum(weights * self.hits)
        fppi = (np.cumsum(weights) - found) / draws.sum()
        point_counts = np.searchsorted(fppi, references, side="right")
        miss_rates = 1 - np.append(0, found)[point_counts] / box_count
        return np.maximum(miss_rates, 0.5 / box_count) if floored else miss_rates

    def average_precision(self, draws: np.ndarray | None = None) -> float:
        hits, box_count = self.hits, self.box_count
        if draws is not None:
            hits, box_count = hits.repeat(draws[self.images]), int(draws @ self.boxes_per_image)
        return average_precision(hits, box_count) if box_count else math.nan


def average_precision(hits: np.ndarray, box_count: int) -> float:
    """COCO's: the best precision at or above each of 101 recalls, averaged; from 0 to 1."""
    ranks = np.flatnonzero(hits) + 1  # precision peaks at hits alone
    found = np.arange(1, len(ranks) + 1)
    best_from_here = np.maximum.accumulate((found / ranks)[::-1])[::-1]
    first_points = np.searchsorted(found / box_count, np.linspace(0, 1, 101))
    return float(np.append(best_from_here, 0)[first_points].mean())
