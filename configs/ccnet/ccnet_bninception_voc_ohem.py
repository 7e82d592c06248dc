# The baseline, trained on the hardest 64 of its 300 proposals.
_base_ = "ccnet_bninception_voc_baseline.py"

model = dict(train_cfg=dict(rcnn=dict(sampler=dict(type="mmdet.OHEMSampler"))))
