# The paper's way to join: its start for the connections, turns of 100 iterations, and lambda 1.
variant = dict(
    model=dict(backbone=dict(connection=dict(init_std=0.1)), seg_weight=1.0),
    train_cfg=dict(interval=100, mixed=False),
)
