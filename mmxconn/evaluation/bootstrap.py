"""How far a miss rate would move on another test set of the same size."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from statistics import fmean

import numpy as np

from mmxconn.errors import InputError
from mmxconn.evaluation.scoring import SubsetResult

CONFIDENCE = 0.95
# With fewer, each end of the interval would be little more than the most extreme resample.
MIN_RESAMPLES = 100
MAX_RESAMPLES = 100_000


@dataclass(frozen=True, kw_only=True)
class Interval:
    """A percentile interval about an estimate, in percentage points."""

    estimate: float
    low: float
    high: float


@dataclass(frozen=True, kw_only=True)
class Bootstrap:
    """A miss rate on resamples of the images, drawn with replacement."""

    estimate: float
    samples: np.ndarray
    seed: int

    def interval(self) -> Interval:
        return _percentile_interval(self.estimate, self.samples)

    def difference(self, baseline: "Bootstrap") -> Interval:
        """This detector less another on the same subset, resample by resample.

        Pairing cancels the luck of the draw that both share, so it can separate detectors whose
        own intervals overlap.
        """
        if (self.seed, len(self.samples)) != (baseline.seed, len(baseline.samples)):
            raise ValueError("a paired interval needs the same seed and number of resamples")
        return _percentile_interval(
            self.estimate - baseline.estimate, self.samples - baseline.samples
        )


def check_resamples(resamples: int) -> None:
    if not MIN_RESAMPLES <= resamples <= MAX_RESAMPLES:
        raise InputError(
            f"the bootstrap takes {MIN_RESAMPLES} to {MAX_RESAMPLES:,} resamples, got {resamples}"
        )


def bootstrap(result: SubsetResult, *, resamples: int = 1000, seed: int = 0) -> Bootstrap:
    """Which images are drawn depends on the seed and the ground truth, never on the detector."""
    check_resamples(resamples)
    if seed < 0:
        raise InputError(f"the seed can't be negative, got {seed}")
    # Matching never crosses images, so a resample only reweights the matches already made.
    by_class = filter(None, map(result.class_miss_rates, image_draws(result.image_count, seed)))
    samples = [fmean(rates.values()) for rates in islice(by_class, resamples)]
    return Bootstrap(estimate=result.miss_rate, samples=np.array(samples), seed=seed)


def image_draws(count: int, seed: int = 0) -> Iterator[np.ndarray]:
    """Resamples without end, each as how often it holds each of `count` images."""
    generator = np.random.default_rng(seed)
    while True:
        yield np.bincount(generator.integers(count, size=count), minlength=count)


def _percentile_interval(estimate: float, samples: np.ndarray) -> Interval:
    low, high = np.quantile(samples, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2])
    return Interval(estimate=estimate, low=float(low), high=float(high))
