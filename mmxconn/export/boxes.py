"""One image's boxes from the detection heads, with no Python branch on a size or a value."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torchvision.ops import nms, roi_align

from mmxconn.models.branches.classwise_rpn import ClasswiseRPNHead
from mmxconn.models.roi_heads.chained_cascade import ChainedCascadeRoIHead
from mmxconn.models.roi_heads.rejection import foreground_probability


def _decode(coder: Any, priors: Tensor, deltas: Tensor, limits: Tensor) -> Tensor:
    boxes = coder.decode(priors, deltas).reshape(-1, 4)
    return torch.minimum(boxes.clamp(min=0), limits) if coder.clip_border else boxes


def _best(scores: Tensor, count: int, room: Tensor) -> Tensor:
    return _first(scores.argsort(descending=True), count, room)


def _first(rows: Tensor, count: int, room: Tensor) -> Tensor:
    """A limit is for an ordinary image, and `room` is how many of those this one counts as."""
    return rows[: count * room] if count > 0 else rows


def propose(
    head: Any, maps: Sequence[Tensor], limits: Tensor, to_output: Tensor, room: Tensor
) -> tuple[Tensor, Tensor]:
    """`RPNHead.predict`. `limits` is the input's (w, h, w, h), and `to_output` scales boxes."""
    logits, deltas = head(maps)
    if isinstance(head, ClasswiseRPNHead):
        logits = list(map(head.objectness, logits))
    anchors = head.prior_generator.grid_priors([each.shape[2:] for each in logits], device="cpu")
    levels = [
        _propose_on_level(head, *level, limits, to_output, room)
        for level in zip(logits, deltas, anchors, strict=True)
    ]
    boxes, scores = map(torch.cat, zip(*levels, strict=True))
    kept = _best(scores, head.test_cfg.max_per_img, room)
    return boxes[kept], scores[kept]


def _propose_on_level(
    head: Any,
    logits: Tensor,
    deltas: Tensor,
    anchors: Tensor,
    limits: Tensor,
    to_output: Tensor,
    room: Tensor,
) -> tuple[Tensor, Tensor]:
    """As in mmdet, boxes of different levels don't suppress each other."""
    cfg = head.test_cfg
    logits = logits.permute(0, 2, 3, 1).reshape(-1, head.cls_out_channels)
    scores = (logits.sigmoid() if head.use_sigmoid_cls else logits.softmax(dim=1))[:, 0]
    rows = _best(scores, cfg.get("nms_pre", -1), room)
    deltas = deltas.permute(0, 2, 3, 1).reshape(-1, 4)
    boxes = _decode(head.bbox_coder, anchors[rows], deltas[rows], limits) * to_output
    shorter_side = torch.minimum(boxes[:, 2] - boxes[:, 0], boxes[:, 3] - boxes[:, 1])
    large = (shorter_side > cfg.get("min_bbox_size", -1)).nonzero()[:, 0]
    boxes, scores = boxes[large], scores[rows][large]
    kept = nms(boxes, scores, cfg.nms.iou_threshold)
    return boxes[kept], scores[kept]


def classify(
    head: ChainedCascadeRoIHead,
    maps: Tensor,
    proposals: Tensor,
    limits: Tensor,
    to_output: Tensor,
    room: Tensor,
) -> tuple[Tensor, Tensor, Tensor]:
    """`ChainedCascadeRoIHead.predict`. Every stage runs on every RoI; rejection is a mask."""
    # As in `RoIPooler`, context doesn't read an input's padding.
    cells = (limits / head.featmap_strides[0]).ceil().long()
    maps = maps[:, :, : cells[1], : cells[0]]
    # Reshapes can't infer a side of an empty tensor, so a RoI that is never alive goes along.
    alive = torch.cat([proposals[:, 0] == proposals[:, 0], torch.tensor([False])])
    proposals = torch.cat([proposals, limits[None] * torch.tensor([0.0, 0, 1, 1])])
    sides = proposals[:, 2:] - proposals[:, :2]
    thresholds = iter(head.active_thresholds())
    features, logits = proposals[:, :0], None
    for stage in head.stages:
        if stage.tower is not None:
            margin = torch.cat([-sides, sides], dim=1) * (stage.context / 2)
            rois = torch.cat([proposals[:, :1] * 0, proposals + margin], dim=1)
            pooled = roi_align(maps, rois, stage.roi_size, 1 / head.featmap_strides[0], 2, True)
            features = stage.chained(features, stage.tower(pooled).mean(dim=(2, 3)))
        if stage is head.stages[0]:
            deltas = head.bbox_head.fc_reg(features)
        logits = stage.scores(logits, features)
        if stage.classifier is not None and (threshold := next(thresholds, 0)):
            alive = alive & (foreground_probability(logits) > threshold)

    cfg, classes = head.test_cfg, head.num_classes
    if head.bbox_head.reg_class_agnostic:
        deltas = deltas.repeat(1, classes)
    boxes = _decode(head.bbox_head.bbox_coder, proposals, deltas, limits) * to_output
    scores = (torch.as_tensor(logits).softmax(dim=1)[:, :-1] * alive[:, None].float()).reshape(-1)
    rows = (scores > max(cfg.score_thr, 0)).nonzero()[:, 0]
    boxes, scores, labels = boxes[rows], scores[rows], rows % classes
    # Moved apart by class, boxes of different classes can't suppress each other.
    apart = boxes + labels[:, None].float() * (limits * to_output).max() * 4
    kept = _first(nms(apart, scores, cfg.nms.iou_threshold), cfg.max_per_img, room)
    return boxes[kept], scores[kept], labels[kept]
