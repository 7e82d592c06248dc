# The paper's wild-bird experiment. Dataset A has both labels, so nothing switches; Dataset B only
# tests detection. docs/datasets.md has the folder tree.
_base_ = [
    "../_base_/models/xconn_vgg16.py",
    "../_base_/schedules/sgd_80k.py",
    "../_base_/runtime.py",
]

model = dict(
    backbone=dict(det=dict(out_blocks=["conv4_3"])),  # stride 8
    rpn_head=dict(anchor_generator=dict(strides=[8], scales="auto")),
    decode_head=dict(num_classes=4),
    test_cfg=dict(rpn=dict(nms=dict(iou_threshold=0.1))),
)

_miss_rate = dict(
    type="MissRate",
    fppi_range=(0.01, 100),
    subsets=[dict(name="taller than 15 px", height=(16, None))],
)
sources = dict(
    birds_a=dict(
        dataset=dict(
            type="FolderDataset",
            data_root="birds/A",
            images="images",
            boxes="boxes.txt",
            box_classes=["bird"],
            masks="masks",
            mask_classes=["bird", "forest", "sky", "wind turbine"],
            only="train.txt",
            test=dict(only="test.txt"),
            columns=(0.5, 1),  # the right half, which shows the turbine
        ),
        batch_size=1,
        # Decoding 21 megapixels is slow, so each frame gives several patches, most not of sky.
        patches=dict(
            size=(512, 384), count=8, focus=0.75, focus_classes=["bird", "forest", "wind turbine"]
        ),
        augment=[dict(type="mmdet.RandomFlip", prob=0.5)],
        metrics=[
            _miss_rate,
            dict(type="mmseg.IoUMetric"),
            dict(type="DetectionRate", classes=["bird"], min_height=16),
        ],
    ),
    birds_b=dict(
        dataset=dict(
            type="FolderDataset",
            data_root="birds/B",
            images="images",
            boxes="boxes.txt",
            box_classes=["bird"],
            test_share=1,
        ),
        splits=["test"],
        metrics=[_miss_rate],
    ),
)

# The paper gives no run length. Forty frames need far fewer steps than Caltech's 42,782.
train_cfg = dict(max_iters=8000)
param_scheduler = [dict(type="MultiStepLR", by_epoch=False, milestones=[6000], gamma=0.1)]
