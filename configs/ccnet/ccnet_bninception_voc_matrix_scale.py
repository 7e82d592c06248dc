# Each feature scale a is a full matrix.
_base_ = "ccnet_bninception_voc.py"

model = dict(roi_head=dict(scales="matrix"))
