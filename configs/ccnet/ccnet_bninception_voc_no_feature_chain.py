# Chained scores, with each classifier on its own context's feature.
_base_ = "ccnet_bninception_voc.py"

model = dict(roi_head=dict(chain_features="none"))
