# The base for your own data: inherit from it and add `sources` (docs/own_data.md).
_base_ = [
    "../_base_/models/xconn_vgg16_small_data.py",
    "../_base_/schedules/adamw_cosine.py",
    "../_base_/runtime.py",
]

sources = dict()
source_defaults = dict(
    dataset=dict(type="FolderDataset"),
    scale="auto",
    batch_size=2,
    patches=dict(size=(256, 256), count=2, zoom=(0.75, 1.3), focus=0.5),
    augment=[dict(type="mmdet.RandomFlip", prob=0.5)],
)

# Each source gets the labels that it lacks (docs/completion.md). None turns that off.
completion = dict()

model = dict(size_divisor=8, rpn_head=dict(anchor_generator=dict(scales="auto", strides=None)))

optim_wrapper = dict(
    optimizer=dict(lr=3e-5),
    paramwise_cfg=dict(
        custom_keys=dict(
            rpn_head=dict(lr_mult=3), roi_head=dict(lr_mult=3), decode_head=dict(lr_mult=5)
        )
    ),
)
train_cfg = dict(max_iters=1000, interval=dict(default=10))
single_task = dict(
    det=dict(train_cfg=dict(max_iters=2000), optim_wrapper=dict(optimizer=dict(lr=1e-4))),
    seg=dict(train_cfg=dict(max_iters=2000), optim_wrapper=dict(optimizer=dict(lr=1.5e-4))),
)
default_hooks = dict(checkpoint=dict(interval=250))
