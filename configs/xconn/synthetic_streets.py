# The demo: a narrow model, from a random start, on scenes that tools/demo.py draws in the formats
# of Caltech and Cityscapes.
_base_ = [
    "../_base_/models/xconn_vgg16_small_data.py",
    "../_base_/datasets/sources_caltech_cityscapes.py",
    "../_base_/schedules/adamw_cosine.py",
    "../_base_/runtime.py",
]

model = dict(
    backbone=dict(
        widths=(16, 32, 48, 48, 48),
        pretrained=None,
        det=dict(frozen_blocks=0),
        seg=dict(frozen_blocks=0),
    ),
    rpn_head=dict(feat_channels=48, anchor_generator=dict(scales=[0.75, 1.0, 1.3])),
    decode_head=dict(channels=32, num_classes=18),
    test_cfg=dict(rpn=dict(nms=dict(iou_threshold=0.4), max_per_img=20)),
)
sources = dict(
    caltech=dict(scale=0.4, batch_size=2, patches=dict(size=(128, 112), count=2, focus=0.75)),
    cityscapes=dict(
        batch_size=2, patches=dict(size=(128, 192), count=1, focus=0.5, focus_classes=["person"])
    ),
)
num_workers = 0

optim_wrapper = dict(optimizer=dict(lr=2e-4))
train_cfg = dict(max_iters=300, interval=dict(default=10))
single_task = dict(
    det=dict(
        train_cfg=dict(max_iters=1000),
        optim_wrapper=dict(optimizer=dict(lr=1e-3)),
    ),
    seg=dict(
        train_cfg=dict(max_iters=1200),
        optim_wrapper=dict(optimizer=dict(lr=1e-3)),
    ),
)
default_hooks = dict(logger=dict(interval=200))
