# The fast preset on Penn-Fudan's boxes and CamVid's masks, with completed labels.
_base_ = "own_data_fast.py"

# The final weights are the result, so nothing is held out to choose others by.
sources = dict(
    pennfudan=dict(
        dataset=dict(type="PennFudanDataset", data_root="PennFudanPed", val_share=0),
        splits=["train", "test"],
        scale=0.65,
        batch_size=6,
        patches=dict(size=(224, 224), count=1, zoom=(0.55, 1.2), focus=0.7, min_visible=0.6),
        metrics=[dict(type="MissRate", protocol="plain")],
    ),
    camvid=dict(
        dataset=dict(type="CamVidDataset", data_root="CamVid", val_share=0),
        splits=["train", "test"],
        scale=1.25,
        batch_size=8,
        # People are 1% of the pixels: without the focus they are never learnt.
        patches=dict(size=(224, 224), count=1, zoom=(0.65, 1.25), focus_classes=["person"]),
        metrics=[dict(type="mmseg.IoUMetric"), dict(type="DetectionRate", classes=["person"])],
    ),
    # The truth for each dataset's other task. It is only scored, and never trained on.
    pennfudan_masks=dict(
        dataset=dict(type="PennFudanMasksDataset", data_root="PennFudanPed"),
        splits=["test"],
        metrics=[dict(type="DetectionRate", classes=["person"])],
    ),
    camvid_boxes=dict(dataset=dict(type="CamVidBoxesDataset", data_root="CamVid"), splits=["test"]),
)

# The fourth root of inverse frequency, with Penn-Fudan's people counted.
_weights = [0.72, 0.66, 1.46, 0.62, 0.98, 0.83, 1.4, 1.44, 0.97, 0.93]
model = dict(
    decode_head=dict(loss_decode=dict(class_weight=_weights)),
    test_cfg=dict(rpn=dict(nms=dict(iou_threshold=0.5))),
)
train_cfg = dict(max_iters=3000)
