# The sources take turns of 100 iterations.
variant = dict(train_cfg=dict(interval=100, mixed=False))
