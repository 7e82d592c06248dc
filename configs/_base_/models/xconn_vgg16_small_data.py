# The same network, set up to learn from hundreds of images in a few thousand steps.
_base_ = "xconn_vgg16.py"

model = dict(
    backbone=dict(det=dict(frozen_blocks=4), seg=dict(frozen_blocks=4)),
    rpn_head=dict(
        feat_channels=256,
        # Every anchor counts, so that the rare false positives are not sampled away.
        loss_cls=dict(type="mmdet.FocalLoss", use_sigmoid=True, alpha=0.5),
        reg_decoded_bbox=True,
        loss_bbox=dict(_delete_=True, type="mmdet.GIoULoss", loss_weight=2.0),
        init_cfg=dict(
            type="Normal",
            layer="Conv2d",
            std=0.01,
            override=dict(type="Normal", name="rpn_cls", std=0.001, bias_prob=0.02),
        ),
    ),
    decode_head=dict(channels=128, loss_decode=dict(class_weight="balanced")),
    train_cfg=dict(rpn=dict(assigner=dict(neg_iou_thr=0.45), sampler=None)),
    test_cfg=dict(rpn=dict(nms=dict(iou_threshold=0.45))),
)
