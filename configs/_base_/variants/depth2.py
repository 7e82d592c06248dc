# Connections in the first two stages only.
variant = dict(model=dict(backbone=dict(connected_stages=2)))
