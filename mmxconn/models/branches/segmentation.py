"""An mmseg decode head on the backbone's `seg` maps."""

import copy
import warnings
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from mmdet.structures import DetDataSample
from mmengine.config import ConfigDict
from mmengine.structures import PixelData
from mmengine.utils import apply_to
from torch import Tensor

from mmxconn.datasets.formats.masks import IGNORED
from mmxconn.models.backbones.protocol import Maps
from mmxconn.models.branches.branch import Branch, Run, Samples
from mmxconn.models.branches.head_settings import Shapes, complete_decode_head, set_classes
from mmxconn.models.branches.label_map import class_logits, label_map
from mmxconn.models.heads.light_mask_head import LightMaskHead
from mmxconn.models.losses.label_groups import allowed_classes, likeliest, pooled
from mmxconn.models.precision import to_fp32
from mmxconn.registry import MODELS, build_in_own_scope


def _is_map(value: Any) -> bool:
    return torch.is_tensor(value) and value.ndim == 4


def _at_half_size(samples: Samples) -> Samples:
    """Opposite corners of the 2x2 blocks take turns, so that the labels are not shifted."""
    masks = torch.stack([sample.gt_sem_seg.data for sample in samples])
    masks = F.pad(masks, (0, masks.shape[3] % 2, 0, masks.shape[2] % 2), value=IGNORED)
    halved = masks[..., ::2, ::2].clone()
    halved[..., ::2, 1::2], halved[..., 1::2, ::2] = masks[..., 1::4, 3::4], masks[..., 3::4, 1::4]
    return [
        DetDataSample(
            gt_sem_seg=PixelData(data=mask), metainfo=dict(label_groups=sample.get("label_groups"))
        )
        for mask, sample in zip(halved, samples, strict=True)
    ]


class SegmentationBranch(Branch):
    parts = ("decode_head",)
    label_field = "gt_sem_seg"
    least_probability = 0.0  # a teacher raises it, to leave the pixels that it doubts unlabelled

    def __init__(self, maps: Shapes, classes: Sequence[str] | None, *, decode_head: dict) -> None:
        super().__init__(classes)
        settings = ConfigDict(**copy.deepcopy(decode_head))
        complete_decode_head(settings, "model.decode_head", maps)
        set_classes(settings, "model.decode_head", classes)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "``build_loss``")  # mmseg warns of its own call
            self.head = self.decode_head = build_in_own_scope(MODELS, settings)

    def loss(self, features: Maps, samples: Samples, run: Run) -> dict[str, Tensor]:
        # The loss kernels want classes as an outer dimension; convert while the map is small.
        logits = apply_to(to_fp32(run(self.head, features)), torch.is_tensor, Tensor.contiguous)
        if isinstance(self.head, LightMaskHead):  # a loss on every pixel would outweigh its layers
            samples = _at_half_size(samples)
        if any(sample.get("label_groups") for sample in samples):
            logits, samples = self._without_groups(logits, samples)
        return self.head.loss_by_feat(logits, samples)

    def _without_groups(self, logits: Any, samples: Samples) -> tuple[Any, Samples]:
        """Logits and plain labels, on which a loss is that of each group's summed probability.

        A group counts as its likeliest class, which also decides its class weight.
        """
        labels = torch.cat([sample.gt_sem_seg.data for sample in samples])
        groups = [sample.get("label_groups") or () for sample in samples]
        allowed = allowed_classes(labels, groups, self.head.num_classes)
        # A group of all classes says nothing, like an unlabelled pixel.
        is_blank = (labels == IGNORED) | allowed.all(dim=1)
        if self.head.out_channels == 1:  # one logit for two classes: there is no other group
            plain = labels
        else:
            resize = partial(
                F.interpolate,
                size=labels.shape[1:],
                mode="bilinear",
                align_corners=self.head.align_corners,
            )
            logits = apply_to(logits, _is_map, resize)
            chosen = likeliest(class_logits(self.head, logits), allowed)
            logits = apply_to(logits, _is_map, partial(pooled, allowed=allowed, chosen=chosen))
            plain = chosen[:, 0]
        masks = plain.masked_fill(is_blank, IGNORED).split(1)
        return logits, [DetDataSample(gt_sem_seg=PixelData(data=mask)) for mask in masks]

    def outputs(self, features: Maps, run: Run) -> dict[str, Any]:
        return {"logits": [[class_logits(self.head, run(self.head, features)).float()]]}

    def predict(
        self,
        outputs: dict[str, Any],
        samples: Samples,
        images: int = 1,
        padded: Sequence[int] | None = None,
    ) -> None:
        for sample, logits in zip(samples, outputs["logits"][0][0], strict=True):
            # To the input's size and then the original's, as mmseg does, to get its labels.
            sizes = [tuple(sample.img_shape[:2]), tuple(sample.ori_shape[:2])]
            labels = label_map(
                logits, sizes, self.head.align_corners, self.least_probability, padded
            )
            sample.pred_sem_seg = PixelData(data=labels)
