# The paper's method on two small public datasets, sized for a CPU.
_base_ = [
    "../_base_/models/xconn_vgg16_small_data.py",
    "../_base_/datasets/sources_pennfudan_camvid.py",
    "../_base_/schedules/adamw_cosine.py",
    "../_base_/runtime.py",
]

model = dict(
    rpn_head=dict(anchor_generator=dict(scales=[0.65 * 1.3**k for k in range(7)])),
    decode_head=dict(num_classes=10),
    test_cfg=dict(rpn=dict(max_per_img=20)),
)

optim_wrapper = dict(
    optimizer=dict(lr=3e-5),
    paramwise_cfg=dict(custom_keys=dict(rpn_head=dict(lr_mult=3), decode_head=dict(lr_mult=5))),
)
train_cfg = dict(max_iters=600)
single_task = dict(
    det=dict(
        train_cfg=dict(max_iters=1600),
        optim_wrapper=dict(optimizer=dict(lr=1e-4)),
    ),
    seg=dict(
        train_cfg=dict(max_iters=1500),
        optim_wrapper=dict(optimizer=dict(lr=1.5e-4)),
    ),
)
default_hooks = dict(checkpoint=dict(interval=200))
