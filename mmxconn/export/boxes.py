"""One image's boxes from the detection heads, with no Python branch on a size or a value."""

from collections.abc import Sequence
from typing import Any

import torch
from mmdet.models import GFLHead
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
    head: Any, outputs: Sequence[Sequence[Tensor]], limits: Tensor, to_output: Tensor, room: Tensor
) -> tuple[Tensor, Tensor]:
    """As `RPNHead` predicts. `limits` is the input's (w, h, w, h); `to_output` scales boxes."""
    logits, deltas = outputs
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
    large = _large(boxes, cfg.get("min_bbox_size", -1))
    boxes, scores = boxes[large], scores[rows][large]
    kept = nms(boxes, scores, cfg.nms.iou_threshold)
    return boxes[kept], scores[kept]


def detect(
    head: Any, outputs: Sequence[Sequence[Tensor]], limits: Tensor, to_output: Tensor, room: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """`BaseDenseHead.predict_by_feat`, for a head that tells the classes apart."""
    cfg = head.test_cfg
    priors = head.prior_generator.grid_priors([each.shape[2:] for each in outputs[0]], device="cpu")
    levels = [
        _detect_on_level(head, level, own, [group[level] for group in outputs], limits, room)
        for level, own in enumerate(priors)
    ]
    boxes, scores, labels = map(torch.cat, zip(*levels, strict=True))
    boxes = boxes * to_output
    if cfg.get("min_bbox_size", -1) >= 0:
        large = _large(boxes, cfg.min_bbox_size)
        boxes, scores, labels = boxes[large], scores[large], labels[large]
    return _suppressed(boxes, scores, labels, cfg, limits * to_output, room)


def _detect_on_level(
    head: Any, level: int, priors: Tensor, outputs: list[Tensor], limits: Tensor, room: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    cfg, logits, deltas = head.test_cfg, *(each.permute(0, 2, 3, 1) for each in outputs[:2])
    logits, classes = logits.reshape(-1, head.cls_out_channels), head.num_classes
    scores = (logits.sigmoid() if head.use_sigmoid_cls else logits.softmax(1)[:, :-1]).reshape(-1)
    # Reshapes can't infer a side of an empty tensor, so the first score goes along in any case.
    is_high = scores > cfg.get("score_thr", 0)
    rows = torch.cat([torch.zeros(1, dtype=torch.long), is_high[1:].nonzero()[:, 0] + 1])
    rows = rows[_best(scores[rows], cfg.get("nms_pre", -1), room)]
    cells = torch.div(rows, classes, rounding_mode="trunc")
    if isinstance(head, GFLHead):
        bins = deltas.reshape(-1, 4 * (head.reg_max + 1))[cells]
        deltas = head.integral(bins) * head.prior_generator.strides[level][0]
        boxes = _decode(head.bbox_coder, head.anchor_center(priors[cells]), deltas, limits)
    else:
        boxes = _decode(head.bbox_coder, priors[cells], deltas.reshape(-1, 4)[cells], limits)
    scores = scores[rows]
    for centreness in outputs[2:]:
        scores = scores * centreness.permute(0, 2, 3, 1).reshape(-1)[cells].sigmoid()
    high = is_high[rows].nonzero()[:, 0]
    return boxes[high], scores[high], (rows - cells * classes)[high]


def _large(boxes: Tensor, least_side: float) -> Tensor:
    shorter_side = torch.minimum(boxes[:, 2] - boxes[:, 0], boxes[:, 3] - boxes[:, 1])
    return (shorter_side > least_side).nonzero()[:, 0]


def _suppressed(
    boxes: Tensor, scores: Tensor, labels: Tensor, cfg: Any, corner: Tensor, room: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    # Moved apart by class, boxes of different classes can't suppress each other.
    gap = corner.max() * (0 if cfg.nms.get("class_agnostic") else 4)
    kept = nms(boxes + labels[:, None].float() * gap, scores, cfg.nms.iou_threshold)
    kept = _first(kept, cfg.max_per_img, room)
    return boxes[kept], scores[kept], labels[kept]


def classify(
    head: ChainedCascadeRoIHead,
    maps: Sequence[Tensor],
    proposals: Tensor,
    limits: Tensor,
    to_output: Tensor,
    room: Tensor,
) -> tuple[Tensor, Tensor, Tensor]:
    """`ChainedCascadeRoIHead.predict`. Every stage runs on every RoI; rejection is a mask."""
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
            pooled = _pooled(head, maps, rois, sides, stage.roi_size, limits)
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
    return _suppressed(boxes[rows], scores[rows], rows % classes, cfg, limits * to_output, room)


def _pooled(
    head: Any, maps: Sequence[Tensor], rois: Tensor, sides: Tensor, size: Any, limits: Tensor
) -> Tensor:
    """As `RoIPooler`: from the map that suits the `sides`, and without the input's padding."""
    scale = (sides[:, 0] * sides[:, 1]).sqrt() / head.finest_scale + 1e-6
    pooled: Any = None
    for level, (own, stride) in enumerate(zip(maps, head.featmap_strides, strict=False)):
        cells = (limits / stride).ceil().long()
        bins = roi_align(own[:, :, : cells[1], : cells[0]], rois, size, 1 / stride, 2, True)
        suits = (scale >= 2**level)[:, None, None, None]
        pooled = bins if pooled is None else torch.where(suits, bins, pooled)
    return pooled
