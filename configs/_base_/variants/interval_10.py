# The sources take turns of 10 iterations.
variant = dict(train_cfg=dict(interval=10, mixed=False))
