# The segmentation loss counts ten times.
variant = dict(model=dict(seg_weight=10.0))
