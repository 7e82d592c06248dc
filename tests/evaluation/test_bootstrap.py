from dataclasses import replace

import numpy as np
import pytest

from mmxconn.errors import InputError
from mmxconn.evaluation.bootstrap import Interval, bootstrap
from mmxconn.evaluation.protocols import PLAIN
from mmxconn.evaluation.scoring import score
from tests.evaluation import reference
from tests.evaluation.scenes import PERSON, detections_of, ground_truth_of, random_scene


def finding(found, *, of):
    """One person an image, the first `found` of them detected."""
    ground_truth = ground_truth_of([PERSON] * of, images=range(of), image_count=of)
    return score(ground_truth, detections_of([PERSON] * found, images=range(found)), PLAIN)[0]


@pytest.mark.parametrize("seed", range(10))
def test_a_resample_scores_as_its_images_copied_out(seed):
    ground_truth, detections = random_scene(seed, image_count=30)
    generator = np.random.default_rng(seed)
    detections.scores[:] += generator.random(len(detections.scores))
    drawn = generator.integers(30, size=30)
    images = reference.to_images(ground_truth, detections, 0)
    expected = reference.miss_rate([images[i] for i in drawn], "plain", (0, np.inf), (0, np.inf))
    (result,) = score(ground_truth, detections, PLAIN)
    rates = result.class_miss_rates(np.bincount(drawn, minlength=30))
    assert rates == {"person": pytest.approx(expected)}


def test_the_interval_of_a_proportion_is_the_binomial_one():
    interval = bootstrap(finding(280, of=400), resamples=2000).interval()
    half_width = 100 * 1.96 * (0.3 * 0.7 / 400) ** 0.5
    assert interval.estimate == pytest.approx(30)
    assert (interval.low, interval.high) == pytest.approx(
        (30 - half_width, 30 + half_width), abs=0.5
    )


def test_pairing_separates_detectors_whose_intervals_overlap():
    worse, better = (bootstrap(finding(found, of=200), resamples=300) for found in (140, 148))
    assert better.interval().high > worse.interval().low
    difference = better.difference(worse)
    assert difference.low < difference.estimate == pytest.approx(-4)
    assert difference.high < 0
    assert worse.difference(worse) == Interval(estimate=0, low=0, high=0)


def test_the_seed_fixes_the_resamples_and_pairs_must_share_it():
    result = finding(7, of=10)
    first, again, other = (bootstrap(result, resamples=100, seed=seed) for seed in (1, 1, 2))
    assert first.samples.tolist() == again.samples.tolist() != other.samples.tolist()
    with pytest.raises(ValueError, match="same seed"):
        first.difference(other)


def test_a_resample_without_a_box_is_drawn_again():
    (result,) = score(ground_truth_of([PERSON], image_count=20), detections_of([]), PLAIN)
    assert bootstrap(result, resamples=100).samples.tolist() == [100] * 100


@pytest.mark.parametrize("resamples", [0, 10**9])
def test_resamples_are_bounded(resamples):
    with pytest.raises(InputError, match="100 to 100,000"):
        bootstrap(finding(1, of=2), resamples=resamples)


@pytest.mark.parametrize("seed", range(10))
def test_a_resamples_average_precision_is_that_of_its_images_copied_out(seed):
    ground_truth, detections = random_scene(seed, image_count=30)
    generator = np.random.default_rng(seed)
    detections.scores[:] += generator.random(len(detections.scores))
    curve = score(ground_truth, detections, PLAIN)[0].curves["person"]
    drawn = generator.integers(30, size=30)
    rows = np.concatenate([np.flatnonzero(curve.images == image) for image in drawn])
    rows = rows[np.argsort(-curve.scores[rows])]
    copied = replace(curve, hits=curve.hits[rows], boxes_per_image=curve.boxes_per_image[drawn])
    assert curve.average_precision(np.bincount(drawn, minlength=30)) == copied.average_precision()
