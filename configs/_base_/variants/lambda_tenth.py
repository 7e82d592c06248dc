# The segmentation loss counts a tenth.
variant = dict(model=dict(seg_weight=0.1))
