# The pedestrian experiment, with the chained cascade on the detection stream.
_base_ = "caltech_cityscapes.py"

_proposals = dict(nms_pre=2000, nms=dict(type="nms", iou_threshold=0.7), min_bbox_size=0)
model = dict(
    roi_head=dict(
        type="ChainedCascadeRoIHead",
        tower=dict(type="LightTower", channels=256, out_channels=512),
        # The paper's contexts, at half its heights and in a person's shape.
        stages=[
            dict(roi_size=(7, 3), context=0.0),
            dict(roi_size=(11, 5), context=0.5),
            dict(roi_size=(8, 4), context=0.8),
            dict(roi_size=(7, 3), context=1.7),
        ],
    ),
    train_cfg=dict(
        rpn_proposal=dict(**_proposals, max_per_img=300),
        rcnn=dict(
            sampler=dict(type="mmdet.RandomSampler", num=64, pos_fraction=0.25),
            calibration=dict(keep=0.99),
        ),
    ),
    test_cfg=dict(
        rpn=dict(**_proposals, max_per_img=300),
        rcnn=dict(score_thr=0.01, nms=dict(type="nms", iou_threshold=0.5), max_per_img=100),
    ),
)
