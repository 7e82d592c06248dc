# The pedestrian experiment on ResNet-50, with an FPN for the detector.
_base_ = "caltech_cityscapes.py"

model = dict(
    backbone=dict(
        _delete_=True,
        type="CrossConnectedResNet",
        depth=50,
        det=dict(out_blocks=["layer1", "layer2", "layer3", "layer4"]),
    ),
    neck=dict(type="mmdet.FPN", out_channels=256, num_outs=4),
    rpn_head=dict(
        feat_channels=256,
        # Three upright anchors on each level, from 36 pixels tall.
        anchor_generator=dict(
            _delete_=True,
            type="mmdet.AnchorGenerator",
            strides=[4, 8, 16, 32],
            ratios=[2.4],
            scales=[5.8 * 2 ** (k / 3) for k in range(3)],
        ),
    ),
)
single_task = dict(det=dict(model=dict(backbone=dict(det=dict(frozen_blocks=2)))))
