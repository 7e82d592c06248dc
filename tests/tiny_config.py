_base_ = "mmxconn::xconn/synthetic_streets.py"

model = dict(
    precision="fp32",
    backbone=dict(widths=(4, 4, 8, 8, 8)),
    rpn_head=dict(in_channels=8, feat_channels=8),
    decode_head=dict(in_channels=8, channels=8, norm_cfg=dict(num_groups=2)),
)
sources = dict(
    caltech=dict(scale=0.2, batch_size=1, patches=dict(size=(64, 64), zoom=(1, 2))),
    cityscapes=dict(scale=0.5, batch_size=1, patches=dict(size=(48, 48))),
)
train_cfg = dict(max_iters=10, interval=3, val_interval=5)
single_task = dict(
    det=dict(train_cfg=dict(max_iters=6, val_interval=3)),
    seg=dict(train_cfg=dict(max_iters=6, val_interval=3)),
)
default_hooks = dict(checkpoint=dict(interval=2), logger=dict(interval=3), curves=None)
