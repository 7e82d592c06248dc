# For your own data: two cross-connected ResNet-18s, under the fast preset's neck and heads.
_base_ = "own_data_fast.py"

model = dict(
    backbone=dict(
        type="CrossConnectedTimm",
        name="resnet18.a1_in1k",  # or another of timm's convolutional models
        connect=["stride4", "stride8", "stride16"],
        connection=dict(type="CrossConnection", init_std=1e-6),
    )
)

# Each task trains alone first. The joined step then only fine-tunes.
_alone = dict(optim_wrapper=dict(optimizer=dict(lr=2e-3)))
single_task = dict(
    _delete_=True, det=dict(checkpoint=None, **_alone), seg=dict(checkpoint=None, **_alone)
)
optim_wrapper = dict(
    optimizer=dict(lr=5e-4), paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.25)))
)
