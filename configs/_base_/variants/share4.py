# The first four stages are one set of weights: 10 convolutions of VGG16, or a ResNet up to layer3.
variant = dict(model=dict(backbone=dict(connect=[], shared_stages=4)))
