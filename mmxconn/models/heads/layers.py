"""The layer that the light heads are made of."""

from mmcv.cnn import ConvModule


def conv_relu(inputs: int, outputs: int, size: int = 3) -> ConvModule:
    """Without a norm: BatchNorm would mix the sources' statistics, and others cost time in use."""
    return ConvModule(inputs, outputs, size, padding=size // 2)
