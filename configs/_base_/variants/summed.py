# No turns: every iteration sums the losses of all sources.
variant = dict(train_cfg=dict(interval=None))
