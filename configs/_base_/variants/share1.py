# The first stage is one set of weights: 2 convolutions of VGG16, or a ResNet to its stem's end.
variant = dict(model=dict(backbone=dict(connect=[], shared_stages=1)))
