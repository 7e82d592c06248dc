"""The assigners that work in parts against mmdet's own."""

import pytest
import torch
from mmdet.models.task_modules import ATSSAssigner, MaxIoUAssigner
from mmengine.structures import InstanceData

from mmxconn.compat.assigner import BoundedATSSAssigner, IgnoreAwareAssigner
from tests.heads import DENSE, model_with

IOU = dict(type="mmdet.BboxOverlaps2D")


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr("mmxconn.compat.assigner._PAIRS_AT_ONCE", 1000)


def random_boxes(count, side=6):
    """On a coarse grid, so that many overlaps tie."""
    corners = torch.randint(side, (count, 2)) * 8.0
    bboxes = torch.cat([corners, corners + torch.randint(1, 5, (count, 2)) * 8], dim=1)
    return InstanceData(bboxes=bboxes, labels=torch.randint(3, (count,)))


def assert_same(actual, expected):
    assert actual.num_gts == expected.num_gts
    for field in ("gt_inds", "max_overlaps", "labels"):
        assert torch.equal(getattr(actual, field), getattr(expected, field))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "options",
    [
        dict(min_pos_iou=0.3),
        dict(gt_max_assign_all=False),
        dict(match_low_quality=False, neg_iou_thr=(0.1, 0.4)),
    ],
)
def test_max_iou_in_parts_equals_mmdets(seed, options):
    torch.manual_seed(seed)
    priors, objects = InstanceData(priors=random_boxes(150, 12).bboxes), random_boxes(40)
    options = {"pos_iou_thr": 0.6, "neg_iou_thr": 0.3, "iou_calculator": IOU, **options}
    expected = MaxIoUAssigner(**options).assign(priors, objects)
    assert_same(IgnoreAwareAssigner(**options).assign(priors, objects), expected)
    crowds = random_boxes(20, 12)
    covered = MaxIoUAssigner(**options).iou_calculator(priors.priors, crowds.bboxes, "iof") >= 0.5
    expected.gt_inds[covered.any(dim=1) & (expected.gt_inds == 0)] = -1
    assert_same(IgnoreAwareAssigner(**options).assign(priors, objects, crowds), expected)


@pytest.mark.parametrize("count", [0, 1, 40])
def test_atss_in_parts_equals_mmdets(count):
    torch.manual_seed(count)
    priors = InstanceData(priors=random_boxes(150, 12).bboxes)
    arguments = priors, [100, 50], random_boxes(count), random_boxes(3)
    options = dict(topk=9, ignore_iof_thr=0.5, iou_calculator=IOU)
    expected = ATSSAssigner(**options).assign(*arguments)
    assert_same(BoundedATSSAssigner(**options).assign(*arguments), expected)


@pytest.mark.parametrize("center_sampling", [False, True])
def test_fcos_in_parts_equals_mmdets(center_sampling):
    head = model_with(DENSE["FCOSHead"]).rpn_head
    head.center_sampling = center_sampling
    points = head.prior_generator.grid_priors([(9, 9), (5, 5), (3, 3)], device="cpu")
    objects = [random_boxes(40), random_boxes(0)]
    objects[0].bboxes[::4, 2:] *= 3
    actual = head.get_targets(points, objects)
    del head._get_targets_single
    torch.testing.assert_close(actual, head.get_targets(points, objects), rtol=0, atol=0)
