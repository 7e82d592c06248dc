# A light neck and heads, for any backbone with maps at strides 4, 8, 16 and 32.
model = dict(
    type="MultiTaskDetector",
    precision="auto",
    seg_weight=1.0,
    size_divisor=32,
    # Without BatchNorm, one map would drown the others: a trunk's may differ 200 times in size.
    neck=dict(
        type="mmdet.FPN", out_channels=64, start_level=1, num_outs=3, norm_cfg=dict(type="BN")
    ),
    rpn_head=dict(type="LightBoxHead", feat_channels=64),
    decode_head=dict(
        type="LightMaskHead",
        channels=64,
        norm_cfg=dict(type="BN"),
        loss_decode=dict(
            type="mmxconn.PixelCrossEntropyLoss", class_weight="balanced", dice_weight=1.0
        ),
    ),
    test_cfg=dict(
        rpn=dict(
            score_thr=0.02, nms_pre=1000, nms=dict(type="nms", iou_threshold=0.55), max_per_img=300
        )
    ),
)
