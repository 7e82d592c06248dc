"""Puts `without_unknown` in front of the classification loss of mmdet's own heads.

Only that loss teaches absence: boxes, centerness and GFL's quality are learnt on objects alone.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from mmdet.models import (
    AnchorHead,
    ATSSHead,
    CascadeRoIHead,
    FCOSHead,
    GFLHead,
    RPNHead,
    StandardRoIHead,
)
from torch import Tensor, nn

from mmxconn.errors import InputError
from mmxconn.models.branches.classwise_rpn import ClasswiseRPNHead
from mmxconn.models.heads.light_box_head import LightBoxHead
from mmxconn.models.losses.unknown_classes import without_unknown
from mmxconn.models.roi_heads.chained_cascade import ChainedCascadeRoIHead

# These give `loss_cls` a row for each prior: level by level, and in a level image by image.
_DENSE_LOSSES = {
    each.loss_by_feat
    for each in (AnchorHead, RPNHead, ClasswiseRPNHead, FCOSHead, ATSSHead, GFLHead)
} | {LightBoxHead.loss_by_feat}  # which is told the unknown classes
_ROI_HEADS = (ChainedCascadeRoIHead, StandardRoIHead, CascadeRoIHead)


def check_heads_spare_unknown(dense_head: Any, roi_head: Any) -> None:
    if type(dense_head).loss_by_feat not in _DENSE_LOSSES:
        head, others = (
            dense_head,
            "LightBoxHead, RPNHead, RetinaHead, FCOSHead, ATSSHead or GFLHead",
        )
    elif roi_head is not None and not isinstance(roi_head, _ROI_HEADS):
        head, others = roi_head, ", ".join(each.__name__ for each in _ROI_HEADS)
    else:
        return
    raise InputError(
        f"{type(head).__name__} would learn the objects that a source doesn't label as "
        f"background. Use {others}, or sources that label the same classes."
    )


@contextmanager
def sparing_in_dense_head(
    head: Any, scores: Sequence[Tensor], unknown: Tensor | None
) -> Iterator[None]:
    """For one call of `loss_by_feat` on the maps `scores`. `unknown` is (images, classes)."""
    if unknown is None:
        yield
        return
    priors = [level[0, 0].numel() * head.num_base_priors for level in scores]
    waiting = torch.cat([unknown.repeat_interleave(count, dim=0) for count in priors])

    def spare(_: nn.Module, arguments: tuple) -> tuple:
        nonlocal waiting
        logits, target, *rest = arguments
        rows, waiting = waiting[: len(logits)], waiting[len(logits) :]
        labels = target[0] if isinstance(target, tuple) else target  # GFL adds their quality
        return without_unknown(logits, labels, rows), target, *rest

    with head.loss_cls.register_forward_pre_hook(spare):
        yield


@contextmanager
def sparing_in_roi_head(head: Any, unknown: Tensor | None) -> Iterator[None]:
    """The rows of a classifier's loss are the RoIs that were pooled last."""
    if unknown is None or isinstance(head, ChainedCascadeRoIHead):  # which reads the samples
        yield
        return
    rows = unknown

    def note_rois(_: nn.Module, arguments: tuple) -> None:
        nonlocal rows
        rows = unknown[arguments[1][:, 0].long()]

    def spare(_: nn.Module, arguments: tuple) -> tuple:
        logits, labels, *rest = arguments
        return without_unknown(logits, labels, rows), labels, *rest

    with ExitStack() as hooks:
        for extractor in _each(head.bbox_roi_extractor):
            hooks.enter_context(extractor.register_forward_pre_hook(note_rois))
        for classifier in _each(head.bbox_head):
            hooks.enter_context(classifier.loss_cls.register_forward_pre_hook(spare))
        yield


def _each(layers: Any) -> list[Any]:
    return list(layers) if isinstance(layers, nn.ModuleList) else [layers]
