# The four contexts' features side by side, under one classifier.
_base_ = "ccnet_bninception_voc.py"

model = dict(
    roi_head=dict(
        chain_features="concat",
        stages=[
            dict(roi_size=14, context=0.0, classifier=False),
            dict(roi_size=22, context=0.5, classifier=False),
            dict(roi_size=16, context=0.8, classifier=False),
            dict(roi_size=14, context=1.7),
        ],
    )
)
