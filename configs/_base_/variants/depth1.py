# Connections in the first stage only.
variant = dict(model=dict(backbone=dict(connected_stages=1)))
