"""Carries a checkpoint's weights over to a model whose classes were added, dropped or reordered."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from mmdet.models import BBoxHead, RPNHead
from mmdet.models.dense_heads.base_dense_head import BaseDenseHead
from mmseg.models.decode_heads.decode_head import BaseDecodeHead
from torch import Tensor, nn

from mmxconn.models.roi_heads.chained_cascade import ChainedCascadeRoIHead
from mmxconn.names import is_background

Classes = Mapping[str, Sequence[str]]

_UNLIKELY = math.log(0.01)
_DENSE_CLASSIFIERS = ("conv_cls", "retina_cls", "atss_cls", "gfl_cls")
_PIXEL_CLASSIFIERS = ("conv_seg", "pam_conv_seg", "cam_conv_seg", "se_layer")


@dataclass(frozen=True)
class _Layout:
    """A layer's outputs are (`anchors`, classes and then perhaps the background, `values`).

    A new class starts as the `like`: the `background`, the old classes' `mean`, or `nothing`; and
    `bias` is added. So in a softmax it takes a hundredth of what the former has, and never wins.
    """

    task: str
    like: str
    bias: float = 0.0
    anchors: int = 1
    values: int = 1


def weights_for_classes(
    model: nn.Module, weights: Mapping[str, Tensor], stored: Classes, wanted: Classes
) -> dict[str, Tensor]:
    """`weights`, which are for the `stored` class names by task, with the rows of the `wanted`.

    What can't be matched stays as it is. So do the rows of a task whose names have all changed:
    if there are as many, they were renamed.
    """
    result = dict(weights)
    names = {module: name for name, module in model.named_modules()}
    for layer, layout in _layers_by_class(model):
        old, new = (list(each.get(layout.task, ())) for each in (stored, wanted))
        if old == new or not set(old) & set(new):
            continue
        for key, target in layer.named_parameters(names[layer]):
            if key in weights:
                result[key] = _rows_for(new, old, weights[key], layout, key.endswith("bias"))
                if result[key].shape != target.shape:
                    result[key] = weights[key]
    for head, name in names.items():
        if isinstance(head, RPNHead) and head.use_sigmoid_cls:
            for key, target in head.rpn_cls.named_parameters(f"{name}.rpn_cls"):
                if key in weights:
                    result[key] = _objectness_for(head, target, weights[key], stored, wanted)
    return result


def _layers_by_class(model: nn.Module) -> Iterator[tuple[Any, _Layout]]:
    head: Any
    for head in model.modules():
        layouts: dict[str, _Layout] = {}
        if isinstance(head, BaseDenseHead):
            like = "nothing" if getattr(head, "use_sigmoid_cls", True) else "background"
            layout = _Layout("det", like, _UNLIKELY, getattr(head, "num_base_priors", 1))
            layouts = dict.fromkeys(_DENSE_CLASSIFIERS, layout)
        elif isinstance(head, BaseDecodeHead):
            layouts = dict.fromkeys(_PIXEL_CLASSIFIERS, _Layout("seg", "mean", _UNLIKELY))
        elif isinstance(head, BBoxHead):
            layouts["fc_cls"] = _Layout("det", "background", _UNLIKELY)
            if not head.reg_class_agnostic:
                layouts["fc_reg"] = _Layout("det", "mean", values=head.bbox_coder.encode_size)
        elif isinstance(head, ChainedCascadeRoIHead):
            for index, stage in enumerate(s for s in head.stages if s.classifier is not None):
                # Chained scores add up, and hand the first stage's handicap on.
                bias = 0 if index and stage.chain_scores else _UNLIKELY
                yield stage.classifier, _Layout("det", "background", bias)
                yield stage.score_scale, _Layout("det", "background")
        for attribute, layout in layouts.items():
            if isinstance(layer := getattr(head, attribute, None), nn.Module):
                yield layer, layout


def _rows_for(
    new: Sequence[str], old: Sequence[str], weight: Tensor, layout: _Layout, is_bias: bool
) -> Tensor:
    count = len(old) + (layout.like == "background")
    if len(weight) != layout.anchors * count * layout.values:
        return weight
    rows = weight.unflatten(0, (layout.anchors, count, layout.values))
    kept = {name: rows[:, index] for index, name in enumerate(old) if name in new}
    mean = torch.stack(list(kept.values())).mean(dim=0) if kept else rows.mean(dim=1)
    start = dict(background=rows[:, -1], mean=mean, nothing=torch.zeros_like(mean))[layout.like]
    start = start + layout.bias * is_bias
    # A mask's background that is no longer a class has become the new ones, which take its pixels.
    dropped = [index for index, name in enumerate(old) if name not in new and is_background(name)]
    if layout.task == "seg" and dropped:
        start = rows[:, dropped[0]]
    own = torch.stack([kept.get(name, start) for name in new], dim=1)
    return torch.cat([own, rows[:, len(old) :]], dim=1).flatten(0, 2)


def _objectness_for(
    head: RPNHead, target: Tensor, weight: Tensor, stored: Classes, wanted: Classes
) -> Tensor:
    """Either RPN may have a score for each class, or one for all.

    A new score is the mean of the old. The highest proposes, so the proposals stay the same.
    """
    anchors = head.num_base_priors

    def columns(rows: Tensor, classes: Classes) -> Sequence[str]:
        return [""] if len(rows) == anchors else classes.get("det", ())

    new, old = columns(target, wanted), columns(weight, stored)
    if not new or (len(new) == len(old) and not set(new) & set(old)):
        return weight
    return _rows_for(new, old, weight, _Layout("det", "mean", anchors=anchors), is_bias=False)
