sources = dict(
    pennfudan=dict(
        dataset=dict(type="PennFudanDataset", data_root="PennFudanPed", val_share=0.15),
        scale=0.5,
        batch_size=4,
        patches=dict(size=(192, 192), zoom=(0.6, 1.25), stretch=1.15, focus=0.7),
        augment=[dict(type="mmdet.RandomFlip", prob=0.5), dict(type="mmseg.PhotoMetricDistortion")],
        metrics=[dict(type="MissRate", protocol="plain")],
    ),
    camvid=dict(
        dataset=dict(type="CamVidDataset", data_root="CamVid", val_share=0.1),
        scale=1.0,
        batch_size=4,
        # People are 1% of the pixels: without the focus they are never learnt.
        patches=dict(size=(192, 160), zoom=(0.8, 1.4), focus=0.5, focus_classes=["person"]),
        augment=[
            dict(type="mmdet.RandomFlip", prob=0.5),
            dict(
                type="mmseg.PhotoMetricDistortion",
                brightness_delta=20,
                contrast_range=(0.75, 1.25),
                hue_delta=6,
            ),
        ],
        metrics=[dict(type="mmseg.IoUMetric"), dict(type="DetectionRate", classes=["person"])],
    ),
)
