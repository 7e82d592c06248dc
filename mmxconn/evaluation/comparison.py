"""Whether two ways to train differ by more than chance."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, variance

import numpy as np
from scipy import stats

from mmxconn.evaluation.bootstrap import CONFIDENCE, Interval

_QUANTILE = (1 + CONFIDENCE) / 2


@dataclass(frozen=True)
class Measured:
    """One run's score on a test set, and on resamples of its images that all runs share."""

    value: float
    resampled: Sequence[float]  # NaN where a resample has nothing to count
    images: int


def paired_difference(
    runs: Sequence[Measured], baseline: Sequence[Measured], *, same_images: bool
) -> Interval:
    """The mean of `runs` less `baseline`, which are paired by seed or by fold.

    Chance has two sources: the training runs, and which images the test set holds. Folds differ in
    both, so their spread covers both. Seeds are scored on the `same_images`, so the resamples'
    spread is added. The sum is Banerjee's (1961), which doesn't fall short with few runs.
    """
    differences = [run.value - base.value for run, base in zip(runs, baseline, strict=True)]
    count, squared_margin = len(differences), 0.0
    if count > 1:
        squared_margin += _squared_t(count) * variance(differences) / count
    if same_images:
        own, other = (np.mean([run.resampled for run in each], axis=0) for each in (runs, baseline))
        images = runs[0].images
        if images > 1:  # resamples vary less than new test sets would, by (images - 1) / images
            squared_margin += _squared_t(images) * np.nanvar(own - other) * images / (images - 1)
        else:
            squared_margin = math.inf
    mean, margin = fmean(differences), math.sqrt(squared_margin)
    return Interval(estimate=mean, low=mean - margin, high=mean + margin)


def _squared_t(count: int) -> float:
    return stats.t.ppf(_QUANTILE, count - 1) ** 2


def verdict(difference: Interval, *, runs: int, lower_is_better: bool) -> str:
    if difference.low <= 0 <= difference.high:
        return "within noise"
    if runs < 2:  # the interval knows nothing of how much runs vary
        return "needs more seeds"
    return "better" if (difference.estimate < 0) == lower_is_better else "worse"
