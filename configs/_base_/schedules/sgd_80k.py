# The joined step. The single-task steps inherit it, with the changes in `single_task`.
train_cfg = dict(
    type="MultiTaskLoop", max_iters=80000, interval=dict(default=100), val_interval="auto"
)
optim_wrapper = dict(
    type="OptimWrapper",
    optimizer=dict(type="SGD", lr=1e-3, momentum=0.9, weight_decay=5e-4),
    clip_grad=dict(max_norm=10),
)
param_scheduler = [dict(type="MultiStepLR", by_epoch=False, milestones=[60000], gamma=0.1)]

single_task = dict(
    det=dict(checkpoint=None, model=dict(backbone=dict(det=dict(frozen_blocks=4)))),
    seg=dict(checkpoint=None),
)
