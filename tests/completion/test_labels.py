"""The rules, on labels small enough to check by hand."""

import cv2
import numpy as np
import pytest

from mmxconn.completion.labels import Boxes, MaskValues
from mmxconn.completion.masks_from_boxes import narrowed_by_boxes
from mmxconn.completion.sam import Sam, windows
from mmxconn.completion.teachers import added_boxes, allowed_by_mask, filled_mask
from mmxconn.config.completion import Options, can_run_sam
from mmxconn.errors import InputError

SKY, ROAD, CAT, DOG = range(4)


def left_halves(boxes):
    return [
        np.tile(np.arange(right - left) < (right - left) / 2, (bottom - top, 1))
        for left, top, right, bottom in boxes
    ]


@pytest.mark.parametrize(
    ("outline", "expected"),
    [
        (left_halves, [4, CAT, CAT, 4, 4, 255, 255, 4, 4]),
        (None, [4, 255, 255, 255, 255, 255, 255, 4, 4]),
        (lambda boxes: [~np.ones((1, 4), bool)], [4, 255, 255, 255, 255, 255, 255, 4, 4]),
    ],
    ids=["outlined", "without SAM", "an empty outline"],
)
def test_outside_its_boxes_a_class_is_absent(outline, expected):
    # A cat, an ignore region, and an object of a class that the masks don't have.
    boxes = Boxes.of(
        [((1.2, 0, 4.6, 1), 0, False), ((5, 0, 7, 1), -1, True), ((7, 0, 9, 1), 1, False)]
    )
    mask, values = np.full((1, 9), 255, np.uint8), MaskValues(4)
    assert narrowed_by_boxes(mask, values, boxes, {0: CAT}, outline).tolist() == [expected]
    assert values.without({CAT})[0].groups == ((SKY, ROAD, DOG),)


def test_an_outline_never_goes_against_a_true_label():
    values = MaskValues(4, ((SKY, CAT), (SKY, DOG)))
    mask = np.array([[ROAD, 4, 5, 4, 5, ROAD]], np.uint8)
    found = narrowed_by_boxes(
        mask, values, Boxes.of([((0, 0, 6, 1), 0, False)]), {0: CAT}, left_halves
    )
    assert found.tolist() == [[ROAD, CAT, 5, SKY, 5, ROAD]]


@pytest.mark.parametrize("seed", range(10))
def test_made_masks_only_ever_narrow_the_true_ones(seed):
    random = np.random.default_rng(seed)
    groups = tuple(tuple(sorted(random.choice(6, n, replace=False).tolist())) for n in (2, 3, 5))
    values, mask_class_of = MaskValues(6, groups), {0: 1, 2: 4}
    mask = random.choice([*range(9), 255], (20, 20)).astype(np.uint8)
    corners = np.sort(random.uniform(-3, 23, (6, 2, 2)), axis=1).reshape(-1, 4)
    boxes = Boxes(corners, random.integers(3, size=6), random.random(6) < 0.3)
    wider, _ = values.without({1, 4})
    narrowed = narrowed_by_boxes(mask, values, boxes, mask_class_of, left_halves)
    confident = random.choice([*range(6), 255], mask.shape)
    filled = filled_mask(narrowed, wider, confident)
    for before, after in ((mask, narrowed), (narrowed, filled)):
        assert (wider.allows[after] <= wider.allows[before]).all()
        assert wider.allows[after].any(axis=2).all() and (after != before).any()


def test_a_teacher_chooses_among_the_classes_that_a_label_allows():
    mask, confident = np.array([[CAT, 4, 4, 4, 255]]), np.array([[DOG, ROAD, CAT, 255, DOG]])
    found = filled_mask(mask, MaskValues(4, ((SKY, ROAD),)), confident)
    assert found.tolist() == [[CAT, ROAD, 4, 4, DOG]]


def test_a_teachers_boxes_add_to_those_that_are_there():
    true, masked, unknown = range(3)
    present = Boxes.of([((0, 0, 10, 10), true, False), ((20, 0, 40, 10), masked, True)])
    present += Boxes.of([((0, 20, 10, 30), true, True)])
    kept = [
        ([20, 0, 30, 10], masked, False),  # two that touch
        ([30, 0, 40, 10], masked, False),
        ([50, 0, 60, 10], unknown, False),
        ([70, 0, 80, 10], unknown, True),
    ]
    dropped = [
        ([90, 0, 99, 10], true, False),  # the true boxes say that there is none
        ([90, 0, 99, 10], masked, False),  # and so does the mask
        ([26, 0, 34, 10], masked, True),
        ([51, 0, 60, 10], unknown, True),
    ]
    found = added_boxes(Boxes.of(kept + dropped), present, boxed={true}, from_masks={masked})
    assert found.rows() == kept
    for on_a_true_box in ([1, 0, 10, 10], [1, 20, 10, 30]):  # the second is marked as difficult
        found = Boxes.of([(on_a_true_box, unknown, False)])
        found = added_boxes(found, present, boxed={true}, from_masks={masked})
        assert found.rows() == [(on_a_true_box, unknown, True)]


def test_a_teachers_box_needs_pixels_that_may_be_of_its_class():
    mask, values = np.array([[ROAD, ROAD, 4, 4]]), MaskValues(4, ((CAT, DOG),))
    rows = [([0, 0, 2, 1], 0, False), ([1, 0, 4, 1], 0, False), ([0, 0, 2, 1], 1, False)]
    assert allowed_by_mask(Boxes.of(rows), mask, values, {0: CAT}).rows() == rows[1:]


def test_sam_sees_small_boxes_of_a_large_image_up_close():
    boxes = np.array(
        [[0, 0, 900, 900], [3000, 10, 3020, 30], [3400, 300, 3420, 320], [5, 1990, 25, 2000]]
    )
    assert [(window, rows.tolist()) for window, rows in windows(boxes, 4000, 2000)] == [
        ([0, 0, 4000, 2000], [0]),
        ([2498, 0, 3522, 1024], [1, 2]),
        ([0, 976, 1024, 2000], [3]),
    ]


@pytest.mark.skipif(not can_run_sam(), reason="needs the extra `sam`")
def test_sam_outlines_each_object_and_remembers_it(real_data, tmp_path):
    truth = np.zeros((120, 200), np.uint8)
    cv2.ellipse(truth, (50, 60), (20, 45), 0, 0, 360, 1, -1)
    cv2.fillPoly(truth, [np.array([[110, 100], [190, 100], [110, 30]])], 2)
    image = np.array([[200, 190, 180], [20, 20, 220], [30, 120, 10]], np.uint8)[truth]
    boxes = np.array([[30, 15, 71, 106], [110, 30, 191, 101]])
    first, again = Sam(Options.sam), Sam(Options.sam)
    for sam in (first, again):
        for (left, top, right, bottom), found in zip(boxes, sam.outline(image, boxes), strict=True):
            expected = truth[top:bottom, left:right] > 0
            assert (found & expected).sum() / (found | expected).sum() > 0.93
    assert "_loaded" not in vars(again)
    with pytest.raises(InputError, match="could not load this SAM 2 model"):
        Sam(str(tmp_path)).outline(image, boxes)
