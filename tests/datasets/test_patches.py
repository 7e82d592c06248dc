import cv2
import numpy as np
import pytest

from mmxconn.datasets.transforms import RandomPatches
from mmxconn.errors import InputError


def frame(width, height, box):
    """One object, marked alike in the image, the mask and the boxes."""
    mask = np.zeros((height, width), np.uint8)
    mask[box[1] : box[3], box[0] : box[2]] = 1
    return dict(
        img=np.dstack([mask * 255] * 3),
        gt_seg_map=mask,
        seg_classes=("ground", "thing"),
        gt_bboxes=np.array([box], np.float32),
        gt_bboxes_labels=np.array([0]),
        gt_ignore_flags=np.array([False]),
    )


@pytest.mark.parametrize("seed", range(20))
def test_image_mask_and_boxes_move_together(seed):
    np.random.seed(seed)
    width, height = np.random.randint(40, 200, 2)
    left, top = np.random.randint(0, 15, 2)
    cut = RandomPatches(size=(64, 48), count=6, zoom=(0.5, 2), stretch=1.3, focus=0.7)
    patches = cut(frame(width, height, [left, top, left + 24, top + 24]))
    assert len(patches) == 6
    for patch in patches:
        image, mask = patch["img"], patch["gt_seg_map"]
        assert image.shape == (48, 64, 3) and mask.shape == patch["img_shape"] == (48, 64)
        assert (mask[image[..., 0] == 255] == 1).all() and (mask[image[..., 0] == 0] == 0).all()
        assert (image[mask == 255] == (104, 116, 124)).all()
        if (mask == 1).any():
            x, y, w, h = cv2.boundingRect((mask == 1).view(np.uint8))
            np.testing.assert_allclose(patch["gt_bboxes"], [[x, y, x + w, y + h]], atol=0.51)


def test_a_box_that_is_mostly_cut_off_becomes_an_ignore_region():
    np.random.seed(0)
    patches = RandomPatches(size=(50, 50), count=200)(frame(150, 50, [55, 0, 95, 50]))
    cut = [(p["gt_bboxes"][0], p["gt_ignore_flags"][0]) for p in patches if len(p["gt_bboxes"])]
    assert {bool(ignored) for _, ignored in cut} == {True, False}
    assert all(ignored == (box[2] - box[0] < 28) for box, ignored in cut)


@pytest.mark.parametrize("classes", [(), ("thing",)])
def test_focused_patches_hold_the_target(classes):
    cut = RandomPatches(size=(32, 32), count=50, focus=1, focus_classes=classes)
    for patch in cut(frame(900, 700, [500, 300, 504, 304])):
        assert (patch["gt_seg_map"] == 1).sum() >= (1 if classes else 16)


def test_focus_favours_a_rare_class_over_a_common_one():
    np.random.seed(0)
    labelled = frame(900, 700, [500, 300, 504, 304])
    del labelled["gt_bboxes"]
    patches = RandomPatches(size=(32, 32), count=200, focus=1)(labelled)
    assert 80 < sum((patch["gt_seg_map"] == 1).any() for patch in patches) < 120


def test_an_unknown_focus_class_is_named():
    with pytest.raises(InputError, match="cat"):
        RandomPatches(size=(8, 8), focus=1, focus_classes=["cat"])(frame(20, 20, [1, 1, 5, 5]))
