import pickle

import numpy as np
import pytest

from mmxconn.report import pixel_tally
from mmxconn.report.box_outcomes import Fate
from mmxconn.report.box_tally import BoxTally
from mmxconn.report.pixel_tally import PixelTally
from tests.report.pages import random_boxes, random_masks

THRESHOLDS = [0.3, 0.5, 0.7]


def area(box):
    return max(box[2] - box[0], 0) * max(box[3] - box[1], 0)


def shared(first, second):
    return area([*np.maximum(first[:2], second[:2]), *np.minimum(first[2:4], second[2:4])])


def confusion_of(truth, predicted):
    """A box at a time: first within each class, then what is left across classes."""
    counts = np.zeros((4, 4), int)
    boxes = [box for box in truth.tolist() if box[5]]
    left = sorted(
        (e for e in predicted.tolist() if e[5] >= THRESHOLDS[int(e[4])]), key=lambda e: -e[5]
    )
    for is_alike in (True, False):
        for found in list(left):
            fits = [
                (shared(found, box) / (area(found) + area(box) - shared(found, box)), row)
                for row, box in enumerate(boxes)
                if (box[4] == found[4]) == is_alike
            ]
            regions = [box for box in truth.tolist() if not box[5] and box[4] in (-1, found[4])]
            if fits and max(fits)[0] >= 0.5:
                counts[int(boxes.pop(max(fits)[1])[4]), int(found[4])] += 1
                left.remove(found)
            elif any(2 * shared(found, box) >= area(found) > 0 for box in regions):
                left.remove(found)
    np.add.at(counts[:, -1], [int(box[4]) for box in boxes], 1)
    np.add.at(counts[-1], [int(box[4]) for box in left], 1)
    return counts


def tallied(tally, images, rank=0, ranks=1):
    for index in range(rank, len(images), ranks):
        tally.add(index, *images[index])
    if isinstance(tally, BoxTally):
        tally.finish()
    return tally


def test_the_box_matrix_and_the_worst_images_are_those_of_a_box_at_a_time():
    random = np.random.default_rng(0)
    images = [random_boxes(random, 3) for _ in range(200)]
    tally, each = tallied(BoxTally(THRESHOLDS), images), [confusion_of(*one) for one in images]
    assert (tally.confusion == sum(each)).all() and tally.confusion[:3].all()
    assert (tally.fates.sum(axis=1) == tally.confusion[:3].sum(axis=1)).all()
    errors = [one[:3].sum() + one[:, :3].sum() - 2 * one.trace() for one in each]
    worst = np.argsort(-np.array(errors), kind="stable")[:12]
    assert [(e.index, sum(e.counts[1:])) for e in tally.worst.overall] == [
        (n, errors[n]) for n in worst
    ]


@pytest.mark.parametrize(
    ("predicted", "fate"),
    [
        ([10, 10, 30, 30, 0, 0.3], Fate.FOUND),
        ([10, 10, 30, 30, 0, 0.29], Fate.UNSURE),
        ([10, 10, 30, 30, 1, 0.5], Fate.CONFUSED),
        ([10, 10, 30, 30, 1, 0.4], Fate.UNSEEN),
        ([12, 12, 20, 20, 0, 0.1], Fate.MISPLACED),
        ([0, 0, 90, 90, 0, 0.9], Fate.MISPLACED),
        ([50, 50, 70, 70, 0, 0.9], Fate.UNSEEN),
    ],
)
def test_a_miss_is_put_down_to_its_cause(predicted, fate):
    image = np.float32([[10, 10, 30, 30, 0, 1]]), np.float32([predicted])
    assert tallied(BoxTally(THRESHOLDS), [image]).fates[0].tolist() == [n == fate for n in range(5)]


def test_a_crowd_that_no_metric_refuses_is_counted():
    crowd = np.float32([[0, 30 * n, 20, 30 * n + 20, n % 3, 1] for n in range(1200)])
    assert tallied(BoxTally(THRESHOLDS), [(crowd, crowd)]).confusion.trace() == 1200


def test_the_pixel_matrix_is_that_of_a_pixel_at_a_time(monkeypatch):
    monkeypatch.setattr(pixel_tally, "_PIXELS_AT_ONCE", 1001)
    random = np.random.default_rng(0)
    images = [random_masks(random, 5) for _ in range(8)]
    expected = np.zeros((6, 6), int)
    for truth, predicted in images:
        np.add.at(expected, (truth[truth < 5], np.minimum(predicted[truth < 5], 5)), 1)
    assert (tallied(PixelTally(5), images).confusion == expected).all()


@pytest.mark.parametrize(
    ("new", "image"),
    [(lambda: BoxTally(THRESHOLDS), random_boxes), (lambda: PixelTally(3), random_masks)],
)
def test_ranks_add_up_to_one_process_and_more_images_take_no_more_room(new, image):
    random = np.random.default_rng(0)
    images = [image(random, 3) for _ in range(50)]
    whole, merged = tallied(new(), images), tallied(new(), images, 0, 2)
    merged.merge(tallied(new(), images, 1, 2))
    assert (merged.confusion == whole.confusion).all() and np.all(merged.images == whole.images)
    for label in range(-1, 3):
        first, second = ([e.index for e in each.worst.of_class(label)] for each in (whole, merged))
        assert first == second != []
    assert len(pickle.dumps(tallied(new(), images * 10))) < 1.2 * len(pickle.dumps(whole))
