# One way: the detector reads the segmenter.
variant = dict(model=dict(backbone=dict(connect_into=["det"])))
