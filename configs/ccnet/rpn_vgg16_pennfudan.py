# For comparison with ccnet_vgg16_pennfudan.py: the same training with no RoI head.
_base_ = "../xconn/pennfudan_camvid.py"

model = dict(decode_head=None, backbone=dict(seg=None))
train_cfg = _base_.single_task.det.train_cfg
optim_wrapper = _base_.single_task.det.optim_wrapper
single_task = None
