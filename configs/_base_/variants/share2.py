# The first two stages are one set of weights: 4 convolutions of VGG16, or a ResNet up to layer1.
variant = dict(model=dict(backbone=dict(connect=[], shared_stages=2)))
