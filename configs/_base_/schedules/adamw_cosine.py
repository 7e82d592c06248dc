# For small datasets. The single-task steps inherit it, with the changes in `single_task`.
train_cfg = dict(
    type="MultiTaskLoop", max_iters=1000, interval=dict(default=100), val_interval="auto"
)
optim_wrapper = dict(
    type="OptimWrapper",
    optimizer=dict(type="AdamW", lr=1e-4, weight_decay=0.05),
    clip_grad=dict(max_norm=5),
)
param_scheduler = [
    dict(type="LinearLR", by_epoch=False, start_factor=0.05, end=40),
    dict(type="CosineAnnealingLR", by_epoch=False, eta_min=0),
]

single_task = dict(det=dict(checkpoint=None), seg=dict(checkpoint=None))
