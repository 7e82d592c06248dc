# The detector of xconn/pennfudan_camvid_ccnet.py by itself, trained as its single-task step is.
_base_ = "../xconn/pennfudan_camvid_ccnet.py"

model = dict(decode_head=None, backbone=dict(seg=None))
train_cfg = _base_.single_task.det.train_cfg
optim_wrapper = _base_.single_task.det.optim_wrapper
single_task = None
