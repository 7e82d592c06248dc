# mmdet's own Faster R-CNN for VOC, with the head swapped in as docs/cascade.md shows, and shrunk.
_base_ = "mmdet::pascal_voc/faster-rcnn_r50_fpn_1x_voc0712.py"

model = dict(
    backbone=dict(depth=18, base_channels=4, init_cfg=None),
    neck=dict(in_channels=[4, 8, 16, 32], out_channels=4),
    rpn_head=dict(in_channels=4, feat_channels=4, anchor_generator=dict(scales=[6])),
    roi_head=dict(
        _delete_=True,
        type="mmxconn.ChainedCascadeRoIHead",
        num_classes=20,
        in_channels=4,
        featmap_strides=[4, 8, 16, 32],
        finest_scale=12,
        tower=dict(type="LightTower", channels=4, out_channels=8),
        stages=[dict(roi_size=2), dict(roi_size=3, context=0.5)],
    ),
    train_cfg=dict(rcnn=dict(calibration=dict(held_out_share=0.25, min_objects=1, max_images=3))),
    test_cfg=dict(rpn=dict(max_per_img=100), rcnn=dict(score_thr=0, max_per_img=2000)),
)
train_dataloader = dict(batch_size=8, persistent_workers=False, dataset=dict(times=1))
val_dataloader = dict(persistent_workers=False)
train_cfg = dict(max_epochs=1)
default_hooks = dict(checkpoint=dict(save_best="auto"))
randomness = dict(seed=0)
