# ResNet-18 on completed labels: both tasks learn from both datasets (docs/completion.md).
_base_ = "pennfudan_camvid_r18.py"

completion = dict()

model = dict(
    size_divisor=32,
    backbone=dict(
        connected_stages=3,
        det=dict(out_blocks=["layer2", "layer3"]),
        seg=dict(out_blocks=["layer1", "layer2", "layer3", "layer4"], dilated=False),
    ),
    # CamVid's people are a third as tall as Penn-Fudan's, and need a finer map.
    neck=dict(type="mmdet.FPN", out_channels=96, num_outs=2),
    rpn_head=dict(
        in_channels=96,
        feat_channels=96,
        anchor_generator=dict(
            _delete_=True,
            type="mmdet.AnchorGenerator",
            base_sizes=[21, 60],
            ratios=[2.7],
            scales=[1.3**k for k in range(4)],
        ),
    ),
    decode_head=dict(
        _delete_=True,
        type="mmseg.SegformerHead",
        channels=64,
        dropout_ratio=0,
        loss_decode=dict(
            type="mmxconn.PixelCrossEntropyLoss",
            # The fourth root of inverse frequency, with Penn-Fudan's people counted.
            class_weight=[0.72, 0.66, 1.46, 0.62, 0.98, 0.83, 1.4, 1.44, 0.97, 0.93],
            dice_weight=1.0,
        ),
    ),
    train_cfg=dict(rpn=dict(assigner=dict(neg_iou_thr=0.4))),
)

sources = dict(
    # Images are predicted near the top of the range that they train in: that finds small people.
    pennfudan=dict(scale=0.65, patches=dict(zoom=(0.5, 1.0))),
    camvid=dict(scale=1.25, patches=dict(zoom=(0.68, 1.15))),
    # The truth for each dataset's other task. It is only scored, and never trained on.
    pennfudan_masks=dict(
        dataset=dict(type="PennFudanMasksDataset", data_root="PennFudanPed"),
        splits=["test"],
        scale=0.65,
        metrics=[dict(type="DetectionRate", classes=["person"])],
    ),
    camvid_boxes=dict(
        dataset=dict(type="CamVidBoxesDataset", data_root="CamVid"),
        splits=["test"],
        scale=1.25,
    ),
)

# Every iteration of the joined step has both losses.
train_cfg = dict(max_iters=300)
optim_wrapper = dict(
    optimizer=dict(lr=1.5e-4), paramwise_cfg=dict(custom_keys=dict(decode_head=dict(lr_mult=8)))
)
single_task = dict(
    det=dict(train_cfg=dict(max_iters=2200)),
    seg=dict(
        train_cfg=dict(max_iters=2200, interval=dict(camvid=2)),
        optim_wrapper=dict(optimizer=dict(lr=5e-4)),
    ),
)
default_hooks = dict(checkpoint=dict(interval=400))
