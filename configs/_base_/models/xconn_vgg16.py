# Cross-connected VGG16: the RPN of Zhang et al. 2016 on one stream, PSPNet's head on the other.
model = dict(
    type="MultiTaskDetector",
    precision="auto",
    seg_weight=1.0,
    backbone=dict(
        type="CrossConnectedVGG",
        pretrained="timm/vgg16.tv_in1k",
        connection=dict(type="CrossConnection", init_std=0.001),
    ),
    rpn_head=dict(
        type="mmdet.RPNHead",
        feat_channels=512,
        # Nine upright anchors, from 26 x 62.4 pixels up in steps of 1.3.
        anchor_generator=dict(
            type="mmdet.AnchorGenerator",
            strides=[16],
            base_sizes=[26 * 2.4**0.5],
            ratios=[2.4],
            scales=[1.3**k for k in range(9)],
            center_offset=8 / (26 * 2.4**0.5),
        ),
        bbox_coder=dict(type="mmdet.DeltaXYWHBBoxCoder"),
        loss_cls=dict(type="mmdet.CrossEntropyLoss", use_sigmoid=True),
        loss_bbox=dict(type="mmdet.SmoothL1Loss", beta=1 / 9),
    ),
    decode_head=dict(
        type="mmseg.PSPHead",
        channels=256,
        pool_scales=(1, 2, 3, 6),
        # BatchNorm would fail on the 1x1 bin at batch size 1.
        norm_cfg=dict(type="GN", num_groups=8),
        loss_decode=dict(type="mmxconn.PixelCrossEntropyLoss"),
    ),
    train_cfg=dict(
        rpn=dict(
            assigner=dict(
                type="mmxconn.IgnoreAwareAssigner",
                pos_iou_thr=0.5,
                neg_iou_thr=0.5,
                min_pos_iou=0.01,
            ),
            sampler=dict(
                type="mmdet.RandomSampler", num=120, pos_fraction=1 / 6, add_gt_as_proposals=False
            ),
            allowed_border=-1,
            pos_weight=-1,
        ),
    ),
    test_cfg=dict(
        rpn=dict(
            nms_pre=2000, nms=dict(type="nms", iou_threshold=0.7), max_per_img=100, min_bbox_size=0
        ),
    ),
)

# RPNHead knows one class. These settings are added where the boxes have several.
multi_class = dict(
    model=dict(
        roi_head=dict(
            type="ChainedCascadeRoIHead",
            tower=dict(type="LightTower"),
            stages=[
                dict(roi_size=7, context=0.0),
                dict(roi_size=7, context=0.5),
                dict(roi_size=5, context=1.7),
            ],
        ),
        train_cfg=dict(
            rpn_proposal=dict(
                nms_pre=2000,
                nms=dict(type="nms", iou_threshold=0.7),
                max_per_img=300,
                min_bbox_size=0,
            )
        ),
        test_cfg=dict(rpn=dict(nms=dict(iou_threshold=0.7), max_per_img=300)),
    ),
)
