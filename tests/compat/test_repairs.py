import subprocess
import sys

import mmcv.ops
import pytest
import torch
import torch.nn.functional as F
import torchvision
from mmdet.models.losses.focal_loss import py_sigmoid_focal_loss
from mmengine.structures import InstanceData

from mmxconn.compat import mmcv_ops
from mmxconn.compat.assigner import IgnoreAwareAssigner
from mmxconn.errors import InputError
from mmxconn.models.losses.pixel_loss import PixelCrossEntropyLoss
from tests.tiny_model import boxes

COMPILED = not sys.modules["mmcv._ext"].__file__.endswith(".py")


def test_importing_the_package_and_its_readers_loads_no_torch():
    code = (
        "import importlib, pkgutil, sys, mmxconn.registry, mmxconn.apis.command_line;"
        "from mmxconn.datasets import formats;"
        "readers = pkgutil.walk_packages(formats.__path__, f'{formats.__name__}.');"
        "[importlib.import_module(each.name) for each in readers];"
        "import mmxconn.evaluation.scoring;"
        "sys.exit('torch' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("offset", [0, 1])
def test_nms_keeps_what_a_plain_loop_and_mmcv_keep(offset):
    generator = torch.Generator().manual_seed(0)
    corners = torch.rand(80, 2, generator=generator) * 30
    found = torch.cat([corners, corners + 3 + torch.rand(80, 2, generator=generator) * 9], dim=1)
    scores = torch.rand(80, generator=generator)
    grown = found + torch.tensor([0, 0, offset, offset])
    overlaps, kept = torchvision.ops.box_iou(grown, grown), []
    for index in scores.argsort(descending=True).tolist():
        if all(overlaps[index, other] <= 0.3 for other in kept):
            kept.append(index)
    assert mmcv_ops.nms(found, scores, 0.3, offset).tolist() == kept
    assert mmcv.ops.nms(found, scores, 0.3, offset)[1].tolist() == kept


def test_roi_align_and_its_gradient_equal_torchvisions():
    features = torch.randn(2, 3, 12, 12, requires_grad=True)
    rois = torch.tensor([[0, 2, 3, 15, 20], [1, -4, 5, 30, 14.0]])
    ours = mmcv.ops.RoIAlign((3, 4), 0.5)(features, rois)
    reference = torchvision.ops.roi_align(features, rois, (3, 4), 0.5, aligned=True)
    weights = torch.randn_like(ours)
    torch.testing.assert_close(ours, reference)
    torch.testing.assert_close(
        *(torch.autograd.grad(x, features, weights) for x in (ours, reference))
    )


def test_focal_loss_and_its_gradient_equal_mmdets():
    logits, labels = torch.randn(9, 3, requires_grad=True), torch.tensor([0, 1, 2, 3] * 2 + [3])
    reference = py_sigmoid_focal_loss(logits, F.one_hot(labels)[:, :3], reduction="none")
    loss, gradient = torch.empty(2, 9, 3)
    mmcv_ops.sigmoid_focal_loss_forward(logits.detach(), labels, torch.empty(0), loss, 2.0, 0.25)
    mmcv_ops.sigmoid_focal_loss_backward(logits, labels, torch.empty(0), gradient, 2.0, 0.25)
    torch.testing.assert_close(loss, reference)
    torch.testing.assert_close(gradient, torch.autograd.grad(reference.sum(), logits)[0])


def test_other_operators_work_where_compiled_and_otherwise_say_what_to_install():
    rotated = torch.tensor([[5.0, 5, 4, 4, 0]])
    if COMPILED:
        assert mmcv.ops.box_iou_rotated(rotated, rotated).item() == pytest.approx(1)
    else:
        with pytest.raises(RuntimeError, match=r"box_iou_rotated.*Install full mmcv"):
            mmcv.ops.box_iou_rotated(rotated, rotated)


def test_ignore_regions_drop_negatives_and_keep_positives():
    priors = InstanceData(priors=boxes([0, 0, 9, 9], [20, 0, 29, 9], [50, 0, 59, 9]).bboxes)
    assigner, crowd = IgnoreAwareAssigner(pos_iou_thr=0.5, neg_iou_thr=0.5), boxes([0, 0, 40, 40])
    assert assigner.assign(priors, boxes([0, 0, 9, 9]), crowd).gt_inds.tolist() == [1, -1, 0]
    assert assigner.assign(priors, boxes(), crowd).gt_inds.tolist() == [-1, -1, 0]
    assert assigner.assign(priors, boxes(), boxes()).gt_inds.tolist() == [0, 0, 0]
    with pytest.raises(InputError, match="ignore_iof_thr is -1"):
        IgnoreAwareAssigner(pos_iou_thr=0.5, neg_iou_thr=0.5, ignore_iof_thr=-1)


@pytest.mark.parametrize("weights", [None, [0.5, 1.0, 4.0]])
def test_pixel_loss_equals_torchs_mean_over_labelled_pixels(weights):
    logits, labels = torch.randn(2, 3, 5, 5), torch.randint(3, (2, 5, 5))
    labels[:, 0] = 255
    expected = F.cross_entropy(logits, labels, weights and torch.tensor(weights), ignore_index=255)
    torch.testing.assert_close(
        PixelCrossEntropyLoss(class_weight=weights)(logits, labels), expected
    )
