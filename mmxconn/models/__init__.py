"""Importing this package registers every model part."""

from mmxconn.compat.pixel_loss import PixelCrossEntropyLoss
from mmxconn.models.backbones.vgg import CrossConnectedVGG, VGGStream
from mmxconn.models.data_preprocessors.multi_task import MultiTaskDataPreprocessor
from mmxconn.models.detectors.multi_task import MultiTaskDetector
from mmxconn.models.layers.connections import CrossConnection, CrossStitch

__all__ = [
    "CrossConnectedVGG",
    "CrossConnection",
    "CrossStitch",
    "MultiTaskDataPreprocessor",
    "MultiTaskDetector",
    "PixelCrossEntropyLoss",
    "VGGStream",
]
