# Chained features, with each stage's scores on their own.
_base_ = "ccnet_bninception_voc.py"

model = dict(roi_head=dict(chain_scores=False))
