# The two networks, trained on side by side with no connection. So each gets the very batches
# and rates that it would get in the joined network.
variant = dict(
    model=dict(backbone=dict(connect=[], shared_blocks=0, shared_stages=0)),
    train_cfg=dict(tasks=None),
)
