# One way: the segmenter reads the detector.
variant = dict(model=dict(backbone=dict(connect_into=["seg"])))
