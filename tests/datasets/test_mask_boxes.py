import cv2
import numpy as np
import pytest

from mmxconn.datasets.mask_boxes import Shape, boxes_in, unlabelled_regions


def ellipses(*shapes, size=(200, 200)):
    canvas = np.zeros(size, np.uint8)
    for x, y, half_width, half_height in shapes:
        cv2.ellipse(canvas, (x, y), (half_width, half_height), 0, 0, 360, 1, -1)
    return canvas.view(bool)


@pytest.mark.parametrize(("across", "down"), [(15, 15), (8, 24), (24, 8)])
@pytest.mark.parametrize("direction", [(1, 0), (0, 1), (0.7, 0.7)])
@pytest.mark.parametrize("examples", [1, 20])
def test_one_object_is_a_box_and_a_touching_pair_is_ignored(across, down, direction, examples):
    shape = Shape.like(np.tile([2.0 * across, 2.0 * down], (examples, 1)), scale=1)
    x, y = (round(1.85 * half * way) for half, way in zip((across, down), direction, strict=True))
    pixels = ellipses(
        (30, 30, across, down), (100, 100, across, down), (100 + x, 100 + y, across, down)
    )
    assert list(boxes_in(pixels, None, shape)) == [
        ((30 - across, 30 - down, 31 + across, 31 + down), False),
        ((100 - across, 100 - down, 101 + across + x, 101 + down + y), True),
    ]


def test_limbs_and_holes_leave_an_object_single():
    ring = ellipses((50, 50, 30, 30)) & ~ellipses((50, 50, 24, 24))
    animal = ellipses((140, 120, 40, 20), (115, 150, 5, 25), (165, 150, 5, 25), (178, 104, 9, 9))
    assert [ignored for _, ignored in boxes_in(ring | animal, None, Shape())] == [False, False]


def test_specks_and_slivers_are_ignored_unless_the_true_boxes_are_like_them():
    pixels = ellipses((20, 20, 3, 3), (100, 100, 40, 6))
    large, small = (Shape.like(np.full((20, 2), side), scale=1) for side in (40.0, 6.0))
    assert [ignored for _, ignored in boxes_in(pixels, None, large)] == [True, True]
    assert [ignored for _, ignored in boxes_in(pixels, None, small)] == [False, True]
    assert Shape.like(np.full((20, 2), 40.0), scale=0.5).smallest == 32


def test_instance_ids_give_exact_boxes_and_the_rest_is_a_crowd():
    instances = np.zeros((10, 20), np.int32)
    instances[1:5, 0:3], instances[2:8, 3:6], instances[9, 9], instances[0, 19] = 24000, 7, 7, 3
    pixels = instances > 3
    pixels[0:2, 12:16] = True
    assert list(boxes_in(pixels, instances, Shape(smallest=50))) == [
        ((3, 2, 10, 10), False),
        ((0, 1, 3, 5), False),
        ((12, 0, 16, 2), True),
    ]


def test_only_unlabelled_areas_that_could_hold_an_object_are_ignored():
    pixels = np.zeros((60, 80), bool)
    pixels[10:13], pixels[20:50, 30:60] = True, True
    assert list(unlabelled_regions(pixels, Shape(smallest=16))) == [(30, 20, 60, 50)]
