# CC-Net on BN-Inception, under mmdet's FasterRCNN. The paper has no RPN: this is Faster R-CNN's.

# The ImageNet weights of the `pretrainedmodels` package; configs/ccnet/README.md says where from.
_weights = "pretrained/bn_inception-52deb4733.pth"
_proposals = dict(nms_pre=6000, nms=dict(type="nms", iou_threshold=0.7), min_bbox_size=0)

model = dict(
    type="mmdet.FasterRCNN",
    data_preprocessor=dict(
        type="mmdet.DetDataPreprocessor", mean=[104, 117, 128], std=[1, 1, 1], bgr_to_rgb=False
    ),
    backbone=dict(type="mmxconn.BNInception", pretrained=_weights),
    rpn_head=dict(
        type="mmdet.RPNHead",
        in_channels=608,
        feat_channels=512,
        anchor_generator=dict(
            type="mmdet.AnchorGenerator", strides=[16], scales=[4, 8, 16, 32], ratios=[0.5, 1, 2]
        ),
        loss_bbox=dict(type="mmdet.SmoothL1Loss", beta=1 / 9),
    ),
    roi_head=dict(
        type="mmxconn.ChainedCascadeRoIHead",
        num_classes=20,
        in_channels=608,
        featmap_strides=[16],
        tower=dict(type="BNInceptionTower", pretrained=_weights),
        stages=[
            dict(roi_size=14, context=0.0),
            dict(roi_size=22, context=0.5),
            dict(roi_size=16, context=0.8),
            dict(roi_size=14, context=1.7),
        ],
    ),
    train_cfg=dict(
        rpn=dict(
            assigner=dict(
                type="mmxconn.IgnoreAwareAssigner",
                pos_iou_thr=0.7,
                neg_iou_thr=0.3,
                min_pos_iou=0.3,
            ),
            sampler=dict(
                type="mmdet.RandomSampler", num=256, pos_fraction=0.5, add_gt_as_proposals=False
            ),
            allowed_border=-1,
            pos_weight=-1,
        ),
        rpn_proposal=dict(**_proposals, max_per_img=300),
        rcnn=dict(
            assigner=dict(
                type="mmxconn.IgnoreAwareAssigner",
                pos_iou_thr=0.5,
                neg_iou_thr=0.5,
                match_low_quality=False,
            ),
            sampler=dict(type="mmdet.RandomSampler", num=64, pos_fraction=0.25),
            # 2% of VOC07+12 is some 330 photos.
            calibration=dict(keep=0.99, held_out_share=0.02),
        ),
    ),
    test_cfg=dict(
        rpn=dict(**_proposals, max_per_img=300),
        rcnn=dict(score_thr=0.01, nms=dict(type="nms", iou_threshold=0.3), max_per_img=100),
    ),
)
