"""Importing this package registers every model part."""

from mmxconn.models.backbones.adopted import AdoptedStream
from mmxconn.models.backbones.bninception import BNInception
from mmxconn.models.backbones.pretrained_resnet import PretrainedResNet
from mmxconn.models.backbones.protocol import Backbone, MapShape
from mmxconn.models.backbones.resnet import CrossConnectedResNet, ResNetStream
from mmxconn.models.backbones.two_streams import TwoStreams
from mmxconn.models.backbones.vgg import CrossConnectedVGG, VGGStream
from mmxconn.models.data_preprocessors.multi_task import MultiTaskDataPreprocessor
from mmxconn.models.detectors.multi_task import MultiTaskDetector
from mmxconn.models.layers.connections import CrossConnection, CrossStitch
from mmxconn.models.losses.pixel_loss import PixelCrossEntropyLoss
from mmxconn.models.roi_heads.chained_cascade import ChainedCascadeRoIHead
from mmxconn.models.roi_heads.towers import BNInceptionTower, LightTower, ResNetTower

__all__ = [
    "AdoptedStream",
    "BNInception",
    "BNInceptionTower",
    "Backbone",
    "ChainedCascadeRoIHead",
    "CrossConnectedResNet",
    "CrossConnectedVGG",
    "CrossConnection",
    "CrossStitch",
    "LightTower",
    "MapShape",
    "MultiTaskDataPreprocessor",
    "MultiTaskDetector",
    "PixelCrossEntropyLoss",
    "PretrainedResNet",
    "ResNetStream",
    "ResNetTower",
    "TwoStreams",
    "VGGStream",
]
