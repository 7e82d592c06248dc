# A connection also reads the other stream's earlier maps of the same resolution.
variant = dict(model=dict(backbone=dict(dense=True)))
