# The paper's VOC07 recipe, with an RPN in place of its external proposals.
_base_ = [
    "../_base_/models/ccnet_bninception.py",
    "../_base_/datasets/voc0712_600.py",
    "../_base_/schedules/sgd_120k.py",
]

default_scope = "mmdet"
custom_imports = dict(imports=["mmxconn"])
randomness = dict(seed=0)
