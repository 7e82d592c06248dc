import numpy as np
import pytest
from scipy import stats

from mmxconn.evaluation.bootstrap import Interval, image_draws
from mmxconn.evaluation.comparison import Measured, paired_difference, verdict


def test_folds_get_the_paired_t_interval():
    ours, theirs = [10.0, 31.0, 22.5], [11.0, 33.0, 23.0]
    runs = ([Measured(value, [value, 0], 9) for value in each] for each in (ours, theirs))
    found = paired_difference(*runs, same_images=False)
    expected = stats.ttest_rel(ours, theirs).confidence_interval()
    assert (found.low, found.high) == pytest.approx(tuple(expected))


@pytest.mark.parametrize(
    ("seed_noise", "image_noise", "count"),
    [(1, 0, 60), (0, 6, 60), (1, 6, 60), (0.3, 6, 60), (0, 1, 4)],
)
def test_the_interval_covers_the_true_difference(seed_noise, image_noise, count):
    """Synthetic: a score is a mean over `count` images, and the true difference is 2."""
    random = np.random.default_rng(0)
    draws = np.array([d for d, _ in zip(image_draws(count), range(200), strict=False)]) / count
    covered, widths = [], []
    for _ in range(400):
        shared = random.normal(0, 30, count)  # hard and easy images, which pairing cancels
        sides = []
        for gain in (2, 0):
            images = shared + gain + random.normal(0, image_noise, count)
            runs = [images + random.normal(0, seed_noise) for _ in range(3)]
            sides.append([Measured(run.mean(), draws @ run, count) for run in runs])
        found = paired_difference(*sides, same_images=True)
        covered.append(found.low <= 2 <= found.high)
        widths.append(found.high - found.low)
    assert np.mean(covered) >= 0.92 and np.median(widths) < 8


@pytest.mark.parametrize(
    ("low", "high", "runs", "lower_is_better", "expected"),
    [
        (-3, 0.1, 3, True, "within noise"),
        (0, 0, 1, True, "within noise"),
        (-3, -1, 3, True, "better"),
        (-3, -1, 3, False, "worse"),
        (1, 3, 2, False, "better"),
        (1, 3, 2, True, "worse"),
        (-3, -1, 1, True, "needs more seeds"),
    ],
)
def test_verdicts(low, high, runs, lower_is_better, expected):
    interval = Interval(estimate=(low + high) / 2, low=low, high=high)
    assert verdict(interval, runs=runs, lower_is_better=lower_is_better) == expected


def test_one_test_image_shows_no_difference():
    runs = ([Measured(value, [value] * 9, 1)] * 3 for value in (10, 90))
    difference = paired_difference(*runs, same_images=True)
    assert verdict(difference, runs=3, lower_is_better=True) == "within noise"
