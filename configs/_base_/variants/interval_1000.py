# The sources take turns of 1,000 iterations.
variant = dict(train_cfg=dict(interval=1000, mixed=False))
