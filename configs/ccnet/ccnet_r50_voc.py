# The VOC07 recipe on ResNet-50, whose weights download. Each stage has its own copy of layer4.
_base_ = "ccnet_bninception_voc.py"

_weights = "timm/resnet50.tv_in1k"
model = dict(
    data_preprocessor=dict(
        mean=[123.675, 116.28, 103.53], std=[58.395, 57.12, 57.375], bgr_to_rgb=True
    ),
    backbone=dict(
        type="mmxconn.PretrainedResNet",
        pretrained=_weights,
        depth=50,
        num_stages=3,
        strides=(1, 2, 2),
        dilations=(1, 1, 1),
        out_indices=(2,),
        frozen_stages=1,
        norm_cfg=dict(type="BN", requires_grad=False),
    ),
    rpn_head=dict(in_channels=1024),
    roi_head=dict(in_channels=1024, tower=dict(type="ResNetTower", depth=50, pretrained=_weights)),
)
