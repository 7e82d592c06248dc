"""The stages of the exported file, each as a module that traces for any image size."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmdet.models import GFLHead, RPNHead
from mmdet.models.dense_heads.base_dense_head import BaseDenseHead
from mmseg.models.utils import Upsample
from torch import Tensor, nn

from mmxconn.datasets.scales import SourceScale
from mmxconn.datasets.tiling import Outputs
from mmxconn.errors import InputError
from mmxconn.export.boxes import classify, detect, propose
from mmxconn.export.resampling import CeilPool, MatrixAdaptivePool, closest_source, rescale
from mmxconn.inference.stages import Stages, flattened
from mmxconn.models.branches.classwise_rpn import ClasswiseRPNHead
from mmxconn.models.branches.label_map import best_classes, taps
from mmxconn.models.detectors.multi_task import MultiTaskDetector
from mmxconn.models.roi_heads.chained_cascade import ChainedCascadeRoIHead


def make_traceable(model: MultiTaskDetector) -> None:
    """Replace the layers that would keep the traced image's size."""
    _check_heads(model)
    model.to(memory_format=torch.contiguous_format)
    for parent in list(model.modules()):
        for name, child in parent.named_children():
            if isinstance(child, nn.AdaptiveAvgPool2d) and isinstance(child.output_size, int):
                setattr(parent, name, MatrixAdaptivePool(child.output_size))
            elif isinstance(child, nn.MaxPool2d) and child.ceil_mode and child.kernel_size == 2:
                setattr(parent, name, CeilPool())
            elif isinstance(child, Upsample):
                how = child.size, child.scale_factor, child.mode, child.align_corners
                setattr(parent, name, nn.Upsample(*how))
    model.eval()


def _check_heads(model: MultiTaskDetector) -> None:
    dense, second = model.rpn_head, model.roi_head
    if dense is None:
        return
    unsupported = []
    is_rpn = type(dense) in (RPNHead, ClasswiseRPNHead)
    if not (is_rpn or _predicts_like(dense, BaseDenseHead) or _predicts_like(dense, GFLHead)):
        unsupported.append(type(dense).__name__)
    if second is not None and type(second) is not ChainedCascadeRoIHead:
        unsupported.append(type(second).__name__)
    if not unsupported:
        kinds = [head.test_cfg.nms.type for head in (dense, second) if head is not None]
        unsupported = [kind for kind in kinds if kind != "nms"]
    if unsupported:
        raise InputError(
            "export covers RPNHead, dense heads that predict as mmdet's base class or GFLHead "
            f"does, and ChainedCascadeRoIHead, with plain NMS; but this model has {unsupported[0]}"
        )


def _predicts_like(head: nn.Module, kind: type) -> bool:
    methods = ("predict_by_feat", "_predict_by_feat_single", "_bbox_post_process")
    return all(getattr(type(head), name, None) is getattr(kind, name) for name in methods)


class Scaling(nn.Module):
    """From the (H, W, 3) uint8 RGB image to the network's pixels, and all of GEOMETRY."""

    outputs = ("pixels", "size", "factors", "padded", "original", "rows")

    def __init__(self, choices: Sequence[SourceScale], size_divisor: int) -> None:
        super().__init__()
        self.choices, self.size_divisor = choices, size_divisor

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        original, scales = _size(image), [each["scale"] for each in self.choices]
        choice = closest_source(self.choices, original) if len(set(scales)) > 1 else 0
        pixels = rescale(image, scales, choice)
        size = _size(pixels)
        factors = (size.double() / original.double())[[1, 0]].float()
        padded = size + _padding(size, self.size_divisor)
        return pixels, size, factors, padded, original, torch.arange(image.shape[0])


def _size(image: Tensor) -> Tensor:
    """While tracing, a shape's entries are tensors."""
    return torch.stack([n if torch.is_tensor(n) else torch.tensor(n) for n in image.shape[:2]])


def _padding(side: Any, divisor: int) -> Any:
    return (divisor - side % divisor) % divisor


class Network(nn.Module):
    """From (H, W, 3) uint8 RGB pixels to the maps of `tasks`."""

    def __init__(self, model: MultiTaskDetector, tasks: Sequence[str]) -> None:
        super().__init__()
        self.model, self.tasks = model, tasks

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        return tuple(level for own in self.maps(pixels).values() for level in flattened(own))

    def maps(self, pixels: Tensor) -> dict[str, Outputs]:
        normalisation: Any = self.model.data_preprocessor
        inputs = pixels.permute(2, 0, 1)[None].float()
        if not normalisation._channel_conversion:  # the model was trained on BGR
            inputs = inputs[:, [2, 1, 0]]
        inputs = (inputs - normalisation.mean) / normalisation.std
        if (divisor := self.model.size_divisor) > 1:
            below, right = (_padding(side, divisor) for side in inputs.shape[2:])
            inputs = F.pad(inputs, (0, right, 0, below))
        return self.model.plain_outputs(inputs, self.tasks)


class Boxes(nn.Module):
    """From the detector's maps to boxes, scores and labels."""

    def __init__(self, model: MultiTaskDetector, stages: Stages) -> None:
        super().__init__()
        self.dense, self.second, self.stages = model.rpn_head, model.roi_head, stages

    def forward(self, size: Tensor, factors: Tensor, *maps: Tensor) -> tuple[Tensor, ...]:
        outputs = self.stages.as_outputs(["det"], maps)
        limits, to_original = size[[1, 0, 1, 0]].float(), 1 / factors[[0, 1, 0, 1]]
        room = (size[0].double() * size[1] / self.stages.tiling.max_pixels).ceil().long()
        to_output = to_original if self.second is None else torch.ones(4)
        if isinstance(self.dense, RPNHead):
            boxes, scores = propose(self.dense, outputs["dense"], limits, to_output, room)
            found = boxes, scores, torch.zeros_like(scores, dtype=torch.long)
        else:
            found = detect(self.dense, outputs["dense"], limits, to_output, room)
        if self.second is None:
            return found
        return classify(self.second, outputs["features"][0], found[0], limits, to_original, room)


class LabelMap(nn.Module):
    """From the logits to the labels of some `rows` of the original, which follow each other."""

    def __init__(self, *, align_corners: bool, is_scaled: bool) -> None:
        super().__init__()
        self.align_corners, self.is_scaled = align_corners, is_scaled

    def forward(
        self, size: Tensor, padded: Tensor, original: Tensor, rows: Tensor, logits: Tensor
    ) -> Tensor:
        axes = []
        for axis, pixels in enumerate([rows, torch.arange(original[1])]):  # type: ignore[call-overload]
            last = original[axis]
            lengths = logits.shape[2 + axis], padded[axis], size[axis] if self.is_scaled else last
            axes.append(taps(pixels, *lengths, last, self.align_corners))
        return best_classes(logits[0], axes[0], axes[1])
