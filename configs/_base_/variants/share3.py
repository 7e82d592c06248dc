# The first three stages are one set of weights: 7 convolutions of VGG16, or a ResNet up to layer2.
variant = dict(model=dict(backbone=dict(connect=[], shared_stages=3)))
