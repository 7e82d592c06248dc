# A learned scale for each channel, in place of each 1x1 convolution.
variant = dict(model=dict(backbone=dict(connection=dict(_delete_=True, type="CrossStitch"))))
