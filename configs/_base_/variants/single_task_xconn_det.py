# The joined network, tuned on boxes alone: what its extra parameters are worth to the detector.
variant = dict(train_cfg=dict(tasks=["det"]))
