# The base for your own data: one small trunk for both tasks. Add `sources` (docs/own_data.md).
_base_ = [
    "../_base_/models/light_heads.py",
    "../_base_/schedules/adamw_cosine.py",
    "../_base_/runtime.py",
]

# Any timm model with feature maps can take its place.
model = dict(
    backbone=dict(type="TimmTrunk", name="mobilenetv4_conv_small.e2400_r224_in1k", frozen_stride=2)
)

sources = dict()
source_defaults = dict(
    dataset=dict(type="FolderDataset"),
    scale="auto",
    batch_size=4,
    patches=dict(
        size="auto",
        count=2,
        zoom=(0.7, 1.4),
        stretch=1.1,
        focus=0.5,
        focus_by_class=True,
        min_visible=0.5,
    ),
    augment=[dict(type="mmxconn.RandomColours"), dict(type="mmdet.RandomFlip", prob=0.5)],
)

# Each source gets the labels that it lacks (docs/completion.md). None turns that off.
completion = dict()

single_task = None
# A batch has patches of every source, so that BatchNorm learns statistics that suit them all.
train_cfg = dict(max_iters="auto", interval=None, mixed=True)
optim_wrapper = dict(
    optimizer=dict(lr=2e-3),
    # At the common rate, the pixel classifier grows too slowly ever to choose a rare class.
    paramwise_cfg=dict(
        custom_keys={"backbone": dict(lr_mult=0.3), "decode_head.conv_seg": dict(lr_mult=15)}
    ),
)
param_scheduler = [
    dict(type="LinearLR", by_epoch=False, start_factor=0.02, end=100),
    dict(type="CosineAnnealingLR", by_epoch=False, eta_min=0),
]
default_hooks = dict(checkpoint=dict(interval=500))
