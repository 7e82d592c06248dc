# One feature and one classifier: Faster R-CNN.
_base_ = "ccnet_bninception_voc.py"

model = dict(roi_head=dict(stages=[dict(roi_size=14)]))
