# Trains on VOC07 and VOC12 trainval, and tests on VOC07 test, at a short side of 600.
# There is no validation set: VOC07 test only reports.
# mmengine's own syntax for an environment variable fails on a path with a backslash or a quote,
# and an `import` statement would make it read this file as another kind of config.
_root = (__import__("os").environ.get("MMXCONN_DATA") or "data") + "/VOCdevkit"
_resize = dict(type="Resize", scale=(1000, 600), keep_ratio=True)

train_dataloader = dict(
    batch_size=1,
    num_workers=2,
    sampler=dict(type="InfiniteSampler", shuffle=True),
    dataset=dict(
        type="ConcatDataset",
        ignore_keys=["dataset_type"],
        datasets=[
            dict(
                type="VOCDataset",
                data_root=_root,
                ann_file=f"{year}/ImageSets/Main/trainval.txt",
                data_prefix=dict(sub_data_root=f"{year}/"),
                pipeline=[
                    dict(type="LoadImageFromFile"),
                    dict(type="LoadAnnotations", with_bbox=True),
                    _resize,
                    dict(type="RandomFlip", prob=0.5),
                    dict(type="PackDetInputs"),
                ],
            )
            for year in ("VOC2007", "VOC2012")
        ],
    ),
)
test_dataloader = dict(
    batch_size=1,
    num_workers=2,
    sampler=dict(type="DefaultSampler", shuffle=False),
    dataset=dict(
        type="VOCDataset",
        data_root=_root,
        ann_file="VOC2007/ImageSets/Main/test.txt",
        data_prefix=dict(sub_data_root="VOC2007/"),
        test_mode=True,
        pipeline=[
            dict(type="LoadImageFromFile"),
            _resize,
            # After the resize, so that the boxes stay in the photo's own coordinates.
            dict(type="LoadAnnotations", with_bbox=True),
            dict(type="PackDetInputs"),
        ],
    ),
)
test_evaluator = dict(type="VOCMetric", metric="mAP", eval_mode="11points")
test_cfg = dict(type="TestLoop")
