# The paper's pedestrian experiment: Caltech boxes and Cityscapes masks.
_base_ = [
    "../_base_/models/xconn_vgg16.py",
    "../_base_/datasets/sources_caltech_cityscapes.py",
    "../_base_/schedules/sgd_80k.py",
    "../_base_/runtime.py",
]

model = dict(decode_head=dict(num_classes=18))
