"""An mmseg decode head on the backbone's `seg` maps."""

import copy
import warnings
from collections.abc import Sequence
from typing import Any

import torch
from mmengine.config import ConfigDict
from mmengine.structures import PixelData
from mmengine.utils import apply_to
from torch import Tensor

from mmxconn.models.backbones.protocol import Maps
from mmxconn.models.branches.branch import Branch, Run, Samples
from mmxconn.models.branches.head_settings import Shapes, complete_decode_head, set_classes
from mmxconn.models.branches.label_map import class_logits, label_map
from mmxconn.models.precision import to_fp32
from mmxconn.registry import MODELS, build_in_own_scope


class SegmentationBranch(Branch):
    parts = ("decode_head",)
    label_field = "gt_sem_seg"

    def __init__(self, maps: Shapes, classes: Sequence[str] | None, *, decode_head: dict) -> None:
        super().__init__(classes)
        settings = ConfigDict(copy.deepcopy(decode_head))
        complete_decode_head(settings, "model.decode_head", maps)
        set_classes(settings, "model.decode_head", classes)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "``build_loss``")  # mmseg warns of its own call
            self.head = self.decode_head = build_in_own_scope(MODELS, settings)

    def loss(self, features: Maps, samples: Samples, run: Run) -> dict[str, Tensor]:
        # The loss kernels want classes as an outer dimension; convert while the map is small.
        logits = apply_to(to_fp32(run(self.head, features)), torch.is_tensor, Tensor.contiguous)
        return self.head.loss_by_feat(logits, samples)

    def outputs(self, features: Maps, run: Run) -> dict[str, Any]:
        return {"logits": [[class_logits(run(self.head, features)).float()]]}

    def predict(self, outputs: dict[str, Any], samples: Samples, images: int = 1) -> None:
        for sample, logits in zip(samples, outputs["logits"][0][0], strict=True):
            # To the input's size and then the original's, as mmseg does, to get its labels.
            sizes = [tuple(sample.img_shape[:2]), tuple(sample.ori_shape[:2])]
            sample.pred_sem_seg = PixelData(data=label_map(logits, sizes, self.head.align_corners))
