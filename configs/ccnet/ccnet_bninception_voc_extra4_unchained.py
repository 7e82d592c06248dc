# Four more classifiers on one feature, as a plain cascade: no score is carried on.
_base_ = "ccnet_bninception_voc_extra4.py"

model = dict(roi_head=dict(chain_scores=False))
