# Connections in the first three stages only.
variant = dict(model=dict(backbone=dict(connected_stages=3)))
