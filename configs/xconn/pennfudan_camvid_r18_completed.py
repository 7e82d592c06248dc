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
        loss_decode=dict(type="mmxconn.PixelCrossEntropyLoss", dice_weight=1.0),
    ),
    train_cfg=dict(rpn=dict(assigner=dict(neg_iou_thr=0.4))),
)

sources = dict(
    # The truth for each dataset's other task. It is only scored, and never trained on.
    pennfudan_masks=dict(
        dataset=dict(type="PennFudanMasksDataset", data_root="PennFudanPed"),
        splits=["test"],
        scale=0.5,
        metrics=[dict(type="DetectionRate", classes=["person"])],
    ),
    camvid_boxes=dict(
        dataset=dict(type="CamVidBoxesDataset", data_root="CamVid"),
        splits=["test"],
        scale=1.0,
    ),
)

# Every iteration of the joined step has both losses.
train_cfg = dict(max_iters=400)
optim_wrapper = dict(optimizer=dict(lr=2e-4))
single_task = dict(
    det=dict(train_cfg=dict(max_iters=2200)),
    seg=dict(train_cfg=dict(max_iters=2200, interval=dict(camvid=2))),
)
default_hooks = dict(checkpoint=dict(interval=400))
