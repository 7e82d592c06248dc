# The sources take turns of 1 iteration.
variant = dict(train_cfg=dict(interval=1, mixed=False))
