_base_ = [
    "mmxconn::_base_/models/xconn_vgg16.py",
    "mmxconn::_base_/datasets/sources_caltech_cityscapes.py",
    "mmxconn::_base_/schedules/adamw_cosine.py",
    "mmxconn::_base_/runtime.py",
]

model = dict(
    precision="fp32",
    backbone=dict(widths=(4, 4, 8, 8, 8), pretrained=None),
    rpn_head=dict(in_channels=8, feat_channels=8, anchor_generator=dict(scales=[0.75, 1.0, 1.3])),
    decode_head=dict(
        in_channels=8,
        channels=8,
        num_classes=18,
        norm_cfg=dict(num_groups=2),
        loss_decode=dict(class_weight="balanced"),
    ),
    test_cfg=dict(rpn=dict(nms=dict(iou_threshold=0.4), max_per_img=20)),
)
sources = dict(
    caltech=dict(scale=0.2, patches=dict(size=(64, 64), count=2, zoom=(1, 2), focus=0.75)),
    cityscapes=dict(
        scale=0.5, patches=dict(size=(48, 48), count=2, focus=0.5, focus_classes=["person"])
    ),
)
num_workers = 0

optim_wrapper = dict(optimizer=dict(lr=4e-4))
train_cfg = dict(max_iters=10, interval=3, val_interval=5)
single_task = dict(
    det=dict(
        train_cfg=dict(max_iters=6, val_interval=3), optim_wrapper=dict(optimizer=dict(lr=1e-3))
    ),
    seg=dict(
        train_cfg=dict(max_iters=6, val_interval=3), optim_wrapper=dict(optimizer=dict(lr=2e-3))
    ),
)
default_hooks = dict(checkpoint=dict(interval=2), logger=dict(interval=3), curves=False)
