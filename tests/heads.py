"""Every head that the docs call tested, narrow, and with no channels, strides or class counts."""

import copy
from itertools import cycle

import torch
from mmengine.model import BaseModule
from torch import nn

from mmxconn.models import MapShape
from mmxconn.registry import MODELS

CLASSES = dict(det=["ant", "bee", "cow"], seg=["sky", "sea", "sand", "rock"])
_GN = dict(type="GN", num_groups=2)
_NMS = dict(nms_pre=40, nms=dict(type="nms", iou_threshold=0.7), max_per_img=20, min_bbox_size=0)
_ANCHORS = dict(type="AnchorGenerator", ratios=[1.0], scales=[3, 4])
_ONE_ANCHOR = dict(type="AnchorGenerator", ratios=[1.0], scales=[3])
_MAX_IOU = dict(type="MaxIoUAssigner", pos_iou_thr=0.5, neg_iou_thr=0.5, ignore_iof_thr=-1)
_ATSS = dict(type="ATSSAssigner", topk=9)
_FOCAL = dict(type="FocalLoss", use_sigmoid=True)
_RCNN = dict(
    assigner=dict(_MAX_IOU, match_low_quality=False),
    sampler=dict(type="RandomSampler", num=16, pos_fraction=0.25),
    pos_weight=-1,
)
_POOLED = dict(
    bbox_roi_extractor=dict(
        type="SingleRoIExtractor", roi_layer=dict(type="RoIAlign", output_size=2)
    ),
    bbox_head=dict(type="Shared2FCBBoxHead", fc_out_channels=8, roi_feat_size=2),
)


@MODELS.register_module()
class OneTrunk(BaseModule):
    """Maps of 4, 6 and 8 channels at the strides 4, 8 and 16; the detector gets the last two."""

    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(
            nn.Conv2d(before, after, stride + 1, stride, padding=stride // 2)
            for before, after, stride in ((3, 4, 4), (4, 6, 2), (6, 8, 2))
        )
        shapes = [MapShape(4, 4), MapShape(6, 8), MapShape(8, 16)]
        self.map_shapes = dict(det=shapes[1:], seg=shapes)

    def forward(self, images, tasks):
        maps = [images]
        for layer in self.layers:
            maps.append(layer(maps[-1]).relu())
        return {task: tuple(maps[-len(self.map_shapes[task]) :]) for task in tasks}


def _detector(kind, assigner, roi_head=None, rcnn=None, **head):
    if kind != "RPNHead":
        head.update(stacked_convs=1, norm_cfg=_GN)
    return dict(
        neck=dict(type="mmdet.FPN", out_channels=8, num_outs=3),
        rpn_head=dict(type=f"mmdet.{kind}", feat_channels=8, **head),
        roi_head=roi_head,
        train_cfg=dict(
            rpn=dict(assigner=assigner, allowed_border=-1, pos_weight=-1),
            rpn_proposal=_NMS,
            rcnn=rcnn,
        ),
        test_cfg=dict(rpn=dict(_NMS, score_thr=0), rcnn=dict(_NMS, score_thr=0)),
    )


def _two_stages(rcnn=_RCNN, **roi_head):
    return _detector("RPNHead", _MAX_IOU, roi_head, rcnn, anchor_generator=_ANCHORS)


DENSE = {
    "RetinaHead": _detector("RetinaHead", _MAX_IOU, anchor_generator=_ANCHORS, loss_cls=_FOCAL),
    "FCOSHead": _detector("FCOSHead", None),
    "ATSSHead": _detector(
        "ATSSHead",
        _ATSS,
        anchor_generator=_ONE_ANCHOR,
        loss_cls=_FOCAL,
        loss_bbox=dict(type="GIoULoss"),
    ),
    "GFLHead": _detector(
        "GFLHead",
        _ATSS,
        anchor_generator=_ONE_ANCHOR,
        loss_cls=dict(type="QualityFocalLoss", use_sigmoid=True),
        loss_dfl=dict(type="DistributionFocalLoss"),
        loss_bbox=dict(type="GIoULoss"),
    ),
}
TWO_STAGES = {
    "StandardRoIHead": _two_stages(type="mmdet.StandardRoIHead", **_POOLED),
    "CascadeRoIHead": _two_stages(
        [_RCNN, _RCNN],
        type="mmdet.CascadeRoIHead",
        num_stages=2,
        stage_loss_weights=[1, 0.5],
        bbox_roi_extractor=_POOLED["bbox_roi_extractor"],
        bbox_head=[dict(_POOLED["bbox_head"], reg_class_agnostic=each) for each in (True, False)],
    ),
    "ChainedCascadeRoIHead": _two_stages(
        type="ChainedCascadeRoIHead",
        tower=dict(type="LightTower", channels=4, out_channels=8),
        stages=[dict(roi_size=2), dict(roi_size=2, context=1.0)],
    ),
}
RPN_ALONE = _detector("RPNHead", _MAX_IOU, anchor_generator=_ANCHORS)
DETECTORS = DENSE | TWO_STAGES
_PIXELS = dict(channels=4, norm_cfg=_GN, loss_decode=dict(type="mmxconn.PixelCrossEntropyLoss"))
SEGMENTERS = {
    kind: dict(decode_head={"type": f"mmseg.{kind}", **_PIXELS, **own})
    for kind, own in dict(
        PSPHead={},
        FCNHead={},
        UPerHead={},
        SegformerHead={},
        FPNHead={},
        DepthwiseSeparableASPPHead=dict(c1_channels=2),
        DAHead=dict(pam_channels=2),
        EncHead=dict(num_codes=2, norm_cfg=dict(type="BN")),
    ).items()
}
PAIRS = list(zip(cycle(DETECTORS), SEGMENTERS))  # every head at least once


def settings_with(*parts, **changes):
    settings = dict(
        type="MultiTaskDetector", backbone=dict(type="OneTrunk"), precision="fp32", classes=CLASSES
    )
    for each in (*parts, changes):
        settings.update(each)
    return copy.deepcopy(settings)


def model_with(*parts, **changes):
    torch.manual_seed(0)
    return MODELS.build(settings_with(*parts, **changes))
