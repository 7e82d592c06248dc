# The paper's method on two small public datasets, sized for a CPU.
_base_ = [
    "../_base_/models/xconn_vgg16.py",
    "../_base_/datasets/sources_pennfudan_camvid.py",
    "../_base_/schedules/adamw_cosine.py",
    "../_base_/runtime.py",
]

model = dict(
    backbone=dict(det=dict(frozen_blocks=4), seg=dict(frozen_blocks=4)),
    rpn_head=dict(
        feat_channels=256,
        anchor_generator=dict(scales=[0.65 * 1.3**k for k in range(7)]),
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
    decode_head=dict(num_classes=10, channels=128, loss_decode=dict(class_weight="balanced")),
    train_cfg=dict(rpn=dict(assigner=dict(neg_iou_thr=0.45), sampler=None)),
    test_cfg=dict(rpn=dict(nms=dict(iou_threshold=0.45), max_per_img=20)),
)

optim_wrapper = dict(
    optimizer=dict(lr=3e-5),
    paramwise_cfg=dict(custom_keys=dict(rpn_head=dict(lr_mult=3), decode_head=dict(lr_mult=5))),
)
train_cfg = dict(max_iters=600)
single_task = dict(
    det=dict(
        train_cfg=dict(max_iters=1600, val_interval=400), optim_wrapper=dict(optimizer=dict(lr=1e-4))
    ),
    seg=dict(
        train_cfg=dict(max_iters=1500, val_interval=500),
        optim_wrapper=dict(optimizer=dict(lr=1.5e-4)),
    ),
)
default_hooks = dict(checkpoint=dict(interval=200))
