# The paper's start for the connections, which swamps the single-task features.
variant = dict(model=dict(backbone=dict(connection=dict(init_std=0.1))))
