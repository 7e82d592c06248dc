# The baseline's one feature, with two more chained classifiers on it.
_base_ = "ccnet_bninception_voc.py"

model = dict(roi_head=dict(stages=[dict(roi_size=14)] + 2 * [dict(roi_size=None)]))
