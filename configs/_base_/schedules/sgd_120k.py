# CC-Net's schedule for VOC, on mmengine's own loop and hooks.
train_cfg = dict(type="IterBasedTrainLoop", max_iters=120000)
optim_wrapper = dict(
    type="OptimWrapper",
    optimizer=dict(type="SGD", lr=5e-4, momentum=0.9, weight_decay=5e-4),
    clip_grad=dict(max_norm=35),
)
param_scheduler = [dict(type="StepLR", by_epoch=False, step_size=60000, gamma=0.1)]

default_hooks = dict(
    logger=dict(type="LoggerHook", interval=50, log_metric_by_epoch=False),
    checkpoint=dict(type="CheckpointHook", by_epoch=False, interval=10000, max_keep_ckpts=2),
)
log_processor = dict(by_epoch=False)
