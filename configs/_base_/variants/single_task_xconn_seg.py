# The joined network, tuned on masks alone: what its extra parameters are worth to the segmenter.
variant = dict(train_cfg=dict(tasks=["seg"]))
