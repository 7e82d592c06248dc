# ResNet-18 up to layer3: the quickest recipe on real data.
_base_ = [
    "../_base_/models/xconn_vgg16_small_data.py",
    "../_base_/datasets/sources_pennfudan_camvid.py",
    "../_base_/schedules/adamw_cosine.py",
    "../_base_/runtime.py",
]

model = dict(
    backbone=dict(
        _delete_=True,
        type="CrossConnectedResNet",
        depth=18,
        connection=dict(type="CrossConnection", init_std=0.001),
        det=dict(out_blocks=["layer3"], frozen_blocks=1),
        seg=dict(out_blocks=["layer3"], frozen_blocks=1),
    ),
    rpn_head=dict(
        feat_channels=128,
        anchor_generator=dict(scales=[0.65 * 1.3**k for k in range(7)]),
    ),
    decode_head=dict(channels=64, num_classes=10),
    test_cfg=dict(rpn=dict(max_per_img=20)),
)

# The final weights are the result, so nothing is held out to choose others by.
sources = dict(
    pennfudan=dict(dataset=dict(val_share=0), splits=["train", "test"]),
    camvid=dict(dataset=dict(val_share=0), splits=["train", "test"]),
)
num_workers = 0

optim_wrapper = dict(optimizer=dict(lr=5e-4))
# In cross-validation, the paper's turns of 100 cost the segmenter person IoU.
train_cfg = dict(max_iters=1200, interval=dict(default=1))
single_task = dict(
    det=dict(train_cfg=dict(max_iters=1500), optim_wrapper=dict(optimizer=dict(lr=1e-3))),
    seg=dict(train_cfg=dict(max_iters=1800), optim_wrapper=dict(optimizer=dict(lr=1e-3))),
)
default_hooks = dict(checkpoint=dict(interval=300))
