# The scales a and b stay at 1.
_base_ = "ccnet_bninception_voc.py"

model = dict(roi_head=dict(scales="fixed"))
