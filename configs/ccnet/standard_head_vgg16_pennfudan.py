# For comparison with ccnet_vgg16_pennfudan.py: mmdet's own RoI head, of about as many weights,
# with the same proposals, sampling, box loss and training.
_base_ = "ccnet_vgg16_pennfudan.py"

model = dict(
    roi_head=dict(
        _delete_=True,
        type="mmdet.StandardRoIHead",
        bbox_roi_extractor=dict(
            type="mmdet.SingleRoIExtractor",
            roi_layer=dict(type="RoIAlign", output_size=(7, 3), sampling_ratio=2),
            out_channels=512,
            featmap_strides=[16],
        ),
        bbox_head=dict(
            type="mmdet.Shared2FCBBoxHead",
            in_channels=512,
            roi_feat_size=(7, 3),
            fc_out_channels=384,
            **_base_.model.roi_head.regression,
        ),
    )
)
