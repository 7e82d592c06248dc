"""The whole path from an image's pixels to its boxes and label map."""

import copy
from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from mmdet.models import FPN, RPNHead
from mmseg.models.utils import Upsample
from torch import Tensor, nn

from mmxconn.errors import InputError
from mmxconn.export.boxes import classify, propose
from mmxconn.export.resampling import CeilPool, MatrixAdaptivePool, closest_source, rescale
from mmxconn.inference.model_info import ModelInfo
from mmxconn.models.backbones.protocol import Maps
from mmxconn.models.branches.classwise_rpn import ClasswiseRPNHead
from mmxconn.models.branches.label_map import class_logits
from mmxconn.models.detectors.multi_task import MultiTaskDetector
from mmxconn.models.roi_heads.chained_cascade import ChainedCascadeRoIHead


class ExportGraph(nn.Module):
    """Takes an (H, W, 3) uint8 RGB image, and returns boxes, scores, labels and a label map.

    Tasks that always have the same scale share a pass. Each pass has an image input of its own,
    and the last input is the shape that chooses the scales, so that calibration can feed crops.
    """

    def __init__(self, model: MultiTaskDetector, info: ModelInfo) -> None:
        super().__init__()
        _check_exportable(model)
        model = copy.deepcopy(model).to(memory_format=torch.contiguous_format)
        self.info, self.tasks = info, list(info.classes)
        first, *_ = choices = list(info.image_scales.values())
        is_shared = len(info.scales(self.tasks)) == 1 or all(each == first for each in choices)
        self.passes = [self.tasks] if is_shared else [[task] for task in self.tasks]
        self.normalisation, self.max_pixels = model.data_preprocessor, model.tiling.max_pixels
        self.size_divisor = model.size_divisor
        self.backbone, self.decode_head = model.backbone, model.decode_head
        self.neck, self.rpn_head, self.roi_head = model.neck, model.rpn_head, model.roi_head
        for parent in list(self.modules()):
            for name, child in parent.named_children():
                if isinstance(child, nn.AdaptiveAvgPool2d) and isinstance(child.output_size, int):
                    setattr(parent, name, MatrixAdaptivePool(child.output_size))
                elif isinstance(child, nn.MaxPool2d) and child.ceil_mode and child.kernel_size == 2:
                    setattr(parent, name, CeilPool())
                elif isinstance(child, Upsample):  # mmseg's would keep the traced image's size
                    how = child.size, child.scale_factor, child.mode, child.align_corners
                    setattr(parent, name, nn.Upsample(*how))
        self.eval()

    def named_inputs(self, images: Sequence[np.ndarray], shape: tuple) -> dict[str, np.ndarray]:
        """`images` are BGR, one for each pass."""
        inputs = {f"image_{n}": image[..., ::-1].copy() for n, image in enumerate(images)}
        has_choice = any(len(self.info.scales(tasks)) > 1 for tasks in self.passes)
        return {**inputs, "shape": np.array(shape, np.int64)} if has_choice else inputs

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        outputs: list[Tensor] = []
        for tasks, image in zip(self.passes, inputs, strict=False):
            choices = self.info.image_scales[tasks[0]]
            choice = closest_source(choices, inputs[-1]) if self.info.scales(tasks)[1:] else 0
            scales = [each["scale"] for each in choices]
            scaled = rescale(image.permute(2, 0, 1)[None].float(), scales, choice)
            outputs += self._pass(scaled, image.shape[:2], tasks)
        return tuple(outputs)

    def _pass(self, inputs: Tensor, original: torch.Size, tasks: list[str]) -> list[Tensor]:
        if not self.normalisation._channel_conversion:  # the model was trained on BGR
            inputs = inputs[:, [2, 1, 0]]
        inputs = (inputs - self.normalisation.mean) / self.normalisation.std
        size = inputs.shape[2:]
        if (divisor := self.size_divisor) > 1:
            below, right = ((divisor - side % divisor) % divisor for side in size)
            inputs = F.pad(inputs, (0, right, 0, below))
        maps = self.backbone(inputs, tasks)
        outputs: list[Tensor] = []
        if "det" in tasks:
            limits = _corner(size)
            outputs += self._detect(maps["det"], limits, _corner(original) / limits)
        if "seg" in tasks:
            logits = class_logits(self.decode_head, self.decode_head(maps["seg"]))
            resize = partial(
                F.interpolate, mode="bilinear", align_corners=self.decode_head.align_corners
            )
            logits = resize(logits, inputs.shape[2:])
            if divisor > 1:
                logits = logits[:, :, : size[0], : size[1]]
            if self.info.scales(tasks) != [1]:
                logits = resize(logits, original)
            outputs.append(logits.argmax(dim=1)[0].to(torch.uint8))
        return outputs

    def _detect(self, maps: Maps, limits: Tensor, to_original: Tensor) -> tuple[Tensor, ...]:
        if self.neck is not None:
            maps = self.neck(maps)
        room = (limits[0].double() * limits[1] / self.max_pixels).ceil().long()
        if self.roi_head is None:
            boxes, scores = propose(self.rpn_head, maps, limits, to_original, room)
            return boxes, scores, torch.zeros_like(scores, dtype=torch.long)
        proposals, _ = propose(self.rpn_head, maps, limits, torch.ones(4), room)
        return classify(self.roi_head, maps[0], proposals, limits, to_original, room)


def _corner(size: torch.Size) -> Tensor:
    """(w, h, w, h). While tracing, a shape's entries are tensors."""
    height, width = (side if torch.is_tensor(side) else torch.tensor(side) for side in size)
    return torch.stack([width, height, width, height]).float()


def _check_exportable(model: MultiTaskDetector) -> None:
    heads = [head for head in (model.rpn_head, model.roi_head) if head is not None]
    unsupported = [
        type(head).__name__
        for head in heads
        if type(head) not in (RPNHead, ClasswiseRPNHead, ChainedCascadeRoIHead)
    ]
    if not unsupported:
        unsupported = [head.test_cfg.nms.type for head in heads if head.test_cfg.nms.type != "nms"]
    if model.neck is not None and type(model.neck) is not FPN:
        unsupported.append(type(model.neck).__name__)
    if len(getattr(model.roi_head, "featmap_strides", ())) > 1:
        unsupported.append("a RoI head on several maps")
    if unsupported:
        raise InputError(
            "export covers FPN, RPNHead, and ChainedCascadeRoIHead on one map, with plain NMS, "
            f"but this model has {', '.join(unsupported)}"
        )
