"""A narrow `MultiTaskDetector` and samples for it."""

from pathlib import Path

import torch
from mmdet.structures import DetDataSample
from mmengine.config import Config
from mmengine.structures import InstanceData, PixelData

from mmxconn.registry import MODELS

REPO = Path(__file__).resolve().parents[1]
# Written by `tools/train.py` from tests/tiny_config.py, on synthetic data. Never regenerate it:
# it stands for the checkpoints that users have.
FORMAT_1 = REPO / "tests" / "fixtures" / "format_1.pth"
WIDTHS = (4, 4, 8, 8, 8)


def model_cfg(**options):
    cfg = Config.fromfile(REPO / "configs/_base_/models/xconn_vgg16.py")
    narrow = {
        "precision": "fp32",
        "backbone.widths": WIDTHS,
        "backbone.pretrained": None,
        "backbone.connection.init_std": 0.1,
        "rpn_head.in_channels": 8,
        "rpn_head.feat_channels": 8,
        "decode_head.in_channels": 8,
        "decode_head.channels": 8,
        "decode_head.num_classes": 3,
        "decode_head.norm_cfg.num_groups": 2,
    }
    for changes in (narrow, options):
        cfg.merge_from_dict({f"model.{key}": value for key, value in changes.items()})
    return cfg.model


def build_model(**options):
    torch.manual_seed(0)
    model = MODELS.build(model_cfg(**options))
    model.init_weights()
    return model


def boxes(*corners):
    bboxes = torch.tensor(corners, dtype=torch.float).reshape(-1, 4)
    return InstanceData(bboxes=bboxes, labels=torch.zeros(len(bboxes), dtype=torch.long))


def sample(*tasks, size=(96, 80), original=None):
    """An input image and its data sample, labelled for `tasks`."""
    original = original or size
    scale = (size[1] / original[1], size[0] / original[0])
    data = DetDataSample(metainfo=dict(img_shape=size, ori_shape=original, scale_factor=scale))
    if "det" in tasks:
        data.gt_instances = boxes([10, 10, 40, 80])
    if "seg" in tasks:
        data.gt_sem_seg = PixelData(data=torch.randint(3, (1, *size)))
    return torch.randint(256, (3, *size), dtype=torch.uint8), data


def batch(*samples):
    return dict(inputs=[each[0] for each in samples], data_samples=[each[1] for each in samples])


def losses_of(model, *samples):
    return model(**model.data_preprocessor(batch(*samples), training=True), mode="loss")
