"""Repairs of how mmdet matches priors to boxes.

`MaxIoUAssigner` trains ignore regions as background: by default, and with `ignore_iof_thr` set
still on images with no valid box. It, `ATSSAssigner` and `FCOSHead` also compare every prior with
every box at once, which takes gigabytes in a crowd. Here they go in parts, to the same result.
"""

import copy
from functools import partial
from typing import Any, TypeVar

import torch
from mmdet.models import FCOSHead
from mmdet.models.task_modules import AssignResult, ATSSAssigner, MaxIoUAssigner
from mmdet.models.task_modules.assigners.max_iou_assigner import perm_repeat_bboxes
from mmengine.structures import InstanceData
from torch import Tensor

from mmxconn.compat.config_trees import nested_dicts
from mmxconn.errors import InputError
from mmxconn.registry import TASK_UTILS

_BACKGROUND, _NOT_SAMPLED = 0, -1
_PAIRS_AT_ONCE = 2**21

Settings = TypeVar("Settings")


def with_repaired_assigners(settings: Settings) -> Settings:
    """A copy in which this module's assigners take the place of mmdet's."""
    settings = copy.deepcopy(settings)
    for each in nested_dicts(settings):
        if each.get("type") in ("MaxIoUAssigner", "mmdet.MaxIoUAssigner", MaxIoUAssigner):
            each["type"] = "mmxconn.IgnoreAwareAssigner"
            if each.get("ignore_iof_thr", 1) <= 0:
                del each["ignore_iof_thr"]
        elif each.get("type") in ("ATSSAssigner", "mmdet.ATSSAssigner", ATSSAssigner):
            each["type"] = "mmxconn.BoundedATSSAssigner"
    return settings


def _parts(count: int, partners: int) -> list[slice]:
    """Slices of `count` things, each of which is compared with `partners` others."""
    size = max(1, _PAIRS_AT_ONCE // max(1, partners))
    return [slice(first, min(first + size, count)) for first in range(0, count, size)]


@TASK_UTILS.register_module()
class IgnoreAwareAssigner(MaxIoUAssigner):
    """A prior that an ignore region covers by `ignore_iof_thr` or more is never a negative.

    It can still be a positive: a labelled person may stand inside a crowd.
    """

    def __init__(self, *, ignore_iof_thr: float = 0.5, **kwargs: Any) -> None:
        if not 0 < ignore_iof_thr <= 1:
            raise InputError(f"ignore_iof_thr is {ignore_iof_thr}; expected above 0 and at most 1")
        kwargs.setdefault("iou_calculator", dict(type="mmdet.BboxOverlaps2D"))
        super().__init__(ignore_iof_thr=ignore_iof_thr, **kwargs)

    def assign(
        self,
        pred_instances: InstanceData,
        gt_instances: InstanceData,
        gt_instances_ignore: InstanceData | None = None,
        **kwargs: Any,
    ) -> AssignResult:
        priors = pred_instances.priors
        if len(_parts(len(gt_instances), len(priors))) > 1:
            result = self._assign_in_parts(priors, gt_instances)
        else:
            result = super().assign(pred_instances, gt_instances, None, **kwargs)
        if gt_instances_ignore and len(priors):
            for part in _parts(len(gt_instances_ignore), len(priors)):
                covered = self.iou_calculator(priors, gt_instances_ignore.bboxes[part], "iof")
                ignored = covered.amax(dim=1) >= self.ignore_iof_thr
                result.gt_inds[ignored & (result.gt_inds == _BACKGROUND)] = _NOT_SAMPLED
        return result

    def _assign_in_parts(self, priors: Tensor, objects: InstanceData) -> AssignResult:
        boxes = objects.bboxes
        if self.perm_repeat_gt_cfg is not None:
            boxes = perm_repeat_bboxes(boxes, self.iou_calculator, self.perm_repeat_gt_cfg)
        # Boxes count from 1. `claimed` is the last box whose best prior this is, however poor.
        nearest, claimed = torch.zeros(2, len(priors), dtype=torch.long, device=priors.device)
        best = torch.full((len(priors),), -1.0, device=priors.device)
        for part in _parts(len(boxes), len(priors)):
            overlaps = self.iou_calculator(boxes[part], priors)
            values, rows = overlaps.max(dim=0)
            nearest = torch.where(values > best, rows + part.start + 1, nearest)
            best = torch.maximum(best, values)
            if self.match_low_quality:
                values, columns = overlaps.max(dim=1, keepdim=True)
                claims = overlaps == values
                if not self.gt_max_assign_all:
                    claims = torch.zeros_like(claims).scatter_(1, columns, True)
                rows, columns = (claims & (values >= self.min_pos_iou)).nonzero().T
                claimed.scatter_reduce_(0, columns, rows + part.start + 1, "amax")
        low, high = (
            self.neg_iou_thr if isinstance(self.neg_iou_thr, tuple) else (0, self.neg_iou_thr)
        )
        assigned = torch.where((best >= low) & (best < high), _BACKGROUND, _NOT_SAMPLED)
        assigned = torch.where(best >= self.pos_iou_thr, nearest, assigned)
        assigned = torch.where(claimed > 0, claimed, assigned)
        labels = torch.where(assigned > 0, objects.labels[(assigned - 1).clamp(min=0)], -1)
        return AssignResult(len(boxes), assigned, best, labels)


@TASK_UTILS.register_module()
class BoundedATSSAssigner(ATSSAssigner):
    """Each box chooses its priors alone, and a prior that several choose takes the closest."""

    def assign(
        self,
        pred_instances: InstanceData,
        num_level_priors: list[int],
        gt_instances: InstanceData,
        gt_instances_ignore: InstanceData | None = None,
    ) -> AssignResult:
        assign = partial(super().assign, pred_instances, num_level_priors)
        first, *others = _parts(len(gt_instances), len(pred_instances)) or [slice(0)]
        result = assign(gt_instances[first] if others else gt_instances, gt_instances_ignore)
        for part in others:
            later = assign(gt_instances[part], gt_instances_ignore)
            closer = later.max_overlaps > result.max_overlaps
            result = AssignResult(
                part.stop,
                torch.where(closer, later.gt_inds + part.start, result.gt_inds),
                torch.where(closer, later.max_overlaps, result.max_overlaps),
                torch.where(closer, later.labels, result.labels),
            )
        return result


def bound_fcos_targets(head: Any) -> None:
    """`FCOSHead` has no assigner to replace. Any other head stays as it is."""
    if getattr(type(head), "_get_targets_single", None) is FCOSHead._get_targets_single:
        head._get_targets_single = partial(_fcos_targets_in_parts, head)


def _fcos_targets_in_parts(
    head: FCOSHead,
    gt_instances: InstanceData,
    points: Tensor,
    regress_ranges: Tensor,
    num_points_per_lvl: list[int],
) -> tuple[Tensor, ...]:
    ends = torch.tensor([0, *num_points_per_lvl]).cumsum(0)
    results = []
    for part in _parts(len(points), len(gt_instances)):
        counts = ends.clamp(part.start, part.stop).diff().tolist()
        own = gt_instances, points[part], regress_ranges[part], counts
        results.append(FCOSHead._get_targets_single(head, *own))
    return tuple(map(torch.cat, zip(*results, strict=True)))
