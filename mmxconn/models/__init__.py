"""Importing this package registers every model part."""

from mmxconn.models.backbones.adopted import AdoptedStream
from mmxconn.models.backbones.bninception import BNInception
from mmxconn.models.backbones.pretrained_resnet import PretrainedResNet
from mmxconn.models.backbones.protocol import Backbone, MapShape
from mmxconn.models.backbones.resnet import CrossConnectedResNet, ResNetStream
from mmxconn.models.backbones.timm_streams import CrossConnectedTimm, TimmStream
from mmxconn.models.backbones.timm_trunk import TimmTrunk
from mmxconn.models.backbones.two_streams import TwoStreams
from mmxconn.models.backbones.vgg import CrossConnectedVGG, VGGStream
from mmxconn.models.data_preprocessors.multi_task import MultiTaskDataPreprocessor
from mmxconn.models.detectors.multi_task import MultiTaskDetector
from mmxconn.models.heads.light_box_head import LightBoxHead
from mmxconn.models.heads.light_mask_head import LightMaskHead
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
    "CrossConnectedTimm",
    "CrossConnectedVGG",
    "CrossConnection",
    "CrossStitch",
    "LightBoxHead",
    "LightMaskHead",
    "LightTower",
    "MapShape",
    "MultiTaskDataPreprocessor",
    "MultiTaskDetector",
    "PixelCrossEntropyLoss",
    "PretrainedResNet",
    "ResNetStream",
    "ResNetTower",
    "TimmStream",
    "TimmTrunk",
    "TwoStreams",
    "VGGStream",
]
