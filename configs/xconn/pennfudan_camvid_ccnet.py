# The cross-connected network with the chained cascade on its detection stream, sized for a CPU.
_base_ = "pennfudan_camvid.py"

_proposals = dict(nms_pre=2000, nms=dict(type="nms", iou_threshold=0.7), min_bbox_size=0)
model = dict(
    roi_head=dict(
        type="ChainedCascadeRoIHead",
        tower=dict(type="LightTower"),
        # The paper's contexts, in a person's shape. Every RoI pays for the first stage, so that
        # one is the smallest.
        stages=[
            dict(roi_size=(6, 2), context=0.0, tower=dict(channels=64)),
            dict(roi_size=(11, 5), context=0.5),
            dict(roi_size=(8, 4), context=0.8),
            dict(roi_size=(7, 3), context=1.7),
        ],
        regression=dict(
            reg_decoded_bbox=True, loss_bbox=dict(type="mmdet.GIoULoss", loss_weight=5.0)
        ),
    ),
    train_cfg=dict(
        rpn_proposal=dict(**_proposals, max_per_img=100),
        rcnn=dict(
            # Stricter than the metric's 0.5, so that the better placed box wins NMS.
            assigner=dict(
                type="mmxconn.IgnoreAwareAssigner",
                pos_iou_thr=0.6,
                neg_iou_thr=0.6,
                match_low_quality=False,
            ),
            sampler=dict(type="mmdet.RandomSampler", num=32, pos_fraction=0.5),
            pos_weight=-1,
        ),
    ),
    test_cfg=dict(
        rpn=dict(**_proposals, max_per_img=300),
        rcnn=dict(score_thr=0.01, nms=dict(type="nms", iou_threshold=0.4), max_per_img=20),
    ),
)

optim_wrapper = dict(paramwise_cfg=dict(custom_keys=dict(roi_head=dict(lr_mult=5))))
