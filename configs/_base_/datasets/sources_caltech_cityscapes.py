sources = dict(
    caltech=dict(
        dataset=dict(type="CaltechDataset", data_root="caltech", val_share=0.05),
        scale=1.5,  # 640x480 to 960x720
        batch_size=1,
        positive_share=0.5,
        patches=dict(size=(512, 384), count=4),
        augment=[dict(type="mmdet.RandomFlip", prob=0.5)],
        metrics=[dict(type="MissRate", protocol="caltech")],
    ),
    cityscapes=dict(
        dataset=dict(type="CityscapesDataset", data_root="cityscapes", val_share=0.05),
        scale=1.0,
        batch_size=1,
        patches=dict(size=(512, 384), count=4),
        augment=[dict(type="mmdet.RandomFlip", prob=0.5)],
        metrics=[dict(type="mmseg.IoUMetric"), dict(type="DetectionRate", classes=["person"])],
    ),
)
