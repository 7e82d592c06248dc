# The baseline's one feature, with four more chained classifiers on it.
_base_ = "ccnet_bninception_voc.py"

model = dict(roi_head=dict(stages=[dict(roi_size=14)] + 4 * [dict(roi_size=None)]))
