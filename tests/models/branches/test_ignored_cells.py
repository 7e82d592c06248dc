import pytest
import torch

from tests.tiny_model import boxes, build_model, losses_of, sample

_ANCHORS = dict(type="AnchorGenerator", ratios=[1.0], scales=[3], strides=[16])
_ATSS = dict(assigner=dict(type="mmdet.ATSSAssigner", topk=9), allowed_border=-1, pos_weight=-1)
_GIOU = dict(type="GIoULoss")
_FOCAL = dict(type="FocalLoss", use_sigmoid=True)
_UNCALLED = dict(
    assigner=dict(type="mmxconn.IgnoreAwareAssigner", pos_iou_thr=0.5, neg_iou_thr=0.4)
)
HEADS = {
    "FreeAnchorRetinaHead": dict(anchor_generator=_ANCHORS, pre_anchor_topk=2),
    "FCOSHead": dict(strides=[16], regress_ranges=[(-1, 1e8)]),
    "ATSSHead": dict(anchor_generator=_ANCHORS, loss_cls=_FOCAL, loss_bbox=_GIOU),
    "GFLHead": dict(
        anchor_generator=_ANCHORS,
        loss_cls=dict(type="QualityFocalLoss", use_sigmoid=True),
        loss_bbox=_GIOU,
    ),
}


def score_gradients(head, valid, ignored):
    """For each cell of an 8x12 map, whether its class score is trained."""
    common = dict(num_classes=1, in_channels=8, feat_channels=32, stacked_convs=1)
    model = build_model(
        rpn_head=dict(_delete_=True, type=f"mmdet.{head}", **common, **HEADS[head]),
        train_cfg=dict(_delete_=True, rpn=_UNCALLED if head == "FreeAnchorRetinaHead" else _ATSS),
    )
    image, data = sample(size=(128, 192))
    data.gt_instances, data.ignored_instances = boxes(*valid), boxes(*ignored)
    outputs = []
    model.rpn_head.register_forward_hook(lambda _, __, out: outputs.append(out[0][0]))
    # The second image has no ignore regions at all.
    total, _ = model.parse_losses(losses_of(model, (image, data), sample("det", size=(128, 192))))
    gradients = torch.autograd.grad(total, outputs[0])[0][:, 0]
    assert gradients[1].all()
    return gradients[0]


@pytest.mark.parametrize("head", HEADS)
@pytest.mark.parametrize("valid", [[], [[2, 2, 44, 64]]])
def test_ignore_regions_never_train_as_background(head, valid):
    expected = torch.ones(8, 12, dtype=torch.bool)
    expected[2:8, 6:11] = False
    assert score_gradients(head, valid, [[96, 32, 176, 128]]).bool().equal(expected)


@pytest.mark.parametrize("head", HEADS)
def test_a_person_inside_a_crowd_is_learnt_as_one_outside(head):
    person = [[63, 31, 113, 97]]
    plain = score_gradients(head, person, [])
    crowded = score_gradients(head, person, [[0, 0, 192, 128]])
    assert not crowded[:, 9:].any()
    # Every cell with a prior in the box, be that on the cell's centre or on its corner.
    assert crowded[2:7, 4:8].equal(plain[2:7, 4:8]) and plain.all()
