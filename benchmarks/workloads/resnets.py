"""Upstream's Faster R-CNN and PSPNet on ResNet-50, apart and joined, with random weights."""

from collections.abc import Callable

import cv2
import torch
from mmdet.structures import DetDataSample
from mmengine.config import Config
from mmengine.device import get_device
from mmengine.model import BaseModel, revert_sync_batchnorm
from mmengine.registry import DefaultScope

from mmxconn.config.expanding import expanded
from mmxconn.datasets.formats.images import read_image
from mmxconn.engine.allocator import reuse_freed_memory
from mmxconn.registry import MODELS
from workloads import FP32, STOCK, Setup

CONFIGS = dict(
    det="mmdet::faster_rcnn/faster-rcnn_r50_fpn_1x_coco.py",
    seg="mmseg::pspnet/pspnet_r50-d8_4xb2-40k_cityscapes-512x1024.py",
)


def both_outputs(path: str, setup: Setup) -> Callable[[], object]:
    image = cv2.resize(read_image(setup.frames()[0]), setup.size, interpolation=cv2.INTER_AREA)
    size = image.shape[:2]
    meta = dict(img_shape=size, ori_shape=size, scale_factor=(1, 1))
    torch.manual_seed(0)
    if path == STOCK:
        settings = [_upstream_model(name) for name in CONFIGS.values()]
    else:
        reuse_freed_memory()
        streams = {task: dict(pretrained=None) for task in CONFIGS}
        own = dict(backbone=streams, precision="fp32" if path == FP32 else "auto")
        settings = [expanded(Config(dict(model_from=CONFIGS, model=own))).model]
    with DefaultScope.overwrite_default_scope("mmxconn"):
        models = [revert_sync_batchnorm(MODELS.build(each)) for each in settings]

    @torch.no_grad()
    def predict(model: BaseModel) -> object:
        inputs, sample = torch.tensor(image).permute(2, 0, 1), DetDataSample(metainfo=meta)
        return model.test_step(dict(inputs=[inputs], data_samples=[sample]))

    models = [model.to(get_device()).eval() for model in models]
    return lambda: [predict(model) for model in models]


def _upstream_model(name: str) -> dict:
    model = Config.fromfile(Config._get_cfg_path(name, "")[0]).model
    model["_scope_"] = name.partition("::")[0]
    return model
