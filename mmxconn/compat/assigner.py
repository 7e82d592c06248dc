"""mmdet's `MaxIoUAssigner` trains ignore regions as background.

It does so by default, and with `ignore_iof_thr` set it still does on images with no valid box.
"""

from typing import Any

from mmdet.models.task_modules import AssignResult, MaxIoUAssigner
from mmengine.structures import InstanceData

from mmxconn.errors import InputError
from mmxconn.registry import TASK_UTILS

_BACKGROUND, _NOT_SAMPLED = 0, -1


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
        result = super().assign(pred_instances, gt_instances, None, **kwargs)
        if gt_instances_ignore and len(pred_instances):
            covered = self.iou_calculator(pred_instances.priors, gt_instances_ignore.bboxes, "iof")
            ignored = covered.amax(dim=1) >= self.ignore_iof_thr
            result.gt_inds[ignored & (result.gt_inds == _BACKGROUND)] = _NOT_SAMPLED
        return result
