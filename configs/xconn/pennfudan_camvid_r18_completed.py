# Two ResNet-18s on completed labels, with the fast preset's heads and data.
_base_ = "pennfudan_camvid_fast.py"

model = dict(
    backbone=dict(
        _delete_=True,
        type="CrossConnectedResNet",
        depth=18,
        connect=["layer1", "layer2", "layer3"],
        connection=dict(type="CrossConnection", init_std=0.001),
        det=dict(out_blocks=["layer2", "layer3"], frozen_blocks=2),
        seg=dict(
            out_blocks=["layer1", "layer2", "layer3", "layer4"], dilated=False, frozen_blocks=2
        ),
    ),
    neck=dict(start_level=0, num_outs=2),
)
sources = dict(
    pennfudan=dict(batch_size=3, patches=dict(size=(192, 192))),
    camvid=dict(batch_size=5, patches=dict(size=(192, 192))),
)

# Each task trains alone first. The joined step then only fine-tunes.
_alone = dict(
    checkpoint=None,
    optim_wrapper=dict(optimizer=dict(lr=1.5e-3)),
    param_scheduler={{_base_.param_scheduler}},
)
single_task = dict(
    _delete_=True,
    det=dict(train_cfg=dict(max_iters=3600), **_alone),
    seg=dict(train_cfg=dict(max_iters=1250), **_alone),
)
train_cfg = dict(max_iters=80)
optim_wrapper = dict(optimizer=dict(lr=1.5e-4))
param_scheduler = [
    dict(type="LinearLR", by_epoch=False, start_factor=0.1, end=10),
    dict(type="CosineAnnealingLR", by_epoch=False, eta_min=0),
]
