"""Builds a source's metrics, and tells which task each of them scores."""

import io
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout

import torch
from mmdet.evaluation import CocoMetric
from mmengine.evaluator import BaseMetric
from mmseg.evaluation import IoUMetric

from mmxconn.compat.iou_metric import count_in_parts
from mmxconn.errors import InputError
from mmxconn.evaluation.metrics.source_coco_metric import SourceCocoMetric
from mmxconn.evaluation.metrics.source_iou_metric import SourceIoUMetric
from mmxconn.quiet import only_errors_logged
from mmxconn.registry import METRICS, build_in_own_scope

_TASK_OF_PACKAGE = {"mmdet": "det", "mmseg": "seg"}


def build_metric(settings: dict, source: str, class_info: dict) -> BaseMetric:
    """Its scores are named `source/...`, unless `settings` has another prefix."""
    # mmengine warns that there is no prefix yet, and pycocotools prints its progress.
    with only_errors_logged(), redirect_stdout(io.StringIO()):
        metric = build_in_own_scope(METRICS, settings)
        if type(metric) is IoUMetric:
            metric = build_in_own_scope(METRICS, {**settings, "type": SourceIoUMetric})
    if isinstance(metric, CocoMetric):
        metric = SourceCocoMetric(metric, settings.get("ann_file"))
    count_in_parts(metric)
    metric.prefix = settings.get("prefix", source)
    metric.dataset_meta = class_info
    return metric


def sorted_by_task(
    metrics: Sequence[dict], source: str, class_info: Mapping[str, dict]
) -> dict[str, list[dict]]:
    """`class_info` has the classes of each task that the source has labels for."""
    by_task: dict[str, list[dict]] = {}
    for given in [metrics] if isinstance(metrics, dict) else metrics:
        settings = {key: value for key, value in given.items() if key != "task"}
        metric = build_metric(settings, source, next(iter(class_info.values()), {}))
        task = given.get("task") or _task_of(metric, list(class_info))
        if task not in class_info:
            raise InputError(
                f"sources.{source}: {given['type']} scores {task}, which this dataset has no "
                "labels for"
            )
        by_task.setdefault(task, []).append(settings)
    return by_task


def _task_of(metric: BaseMetric, tasks: list[str]) -> str:
    if getattr(metric, "task", None) in ("det", "seg"):
        return metric.task
    for base in type(metric).__mro__:
        if task := _TASK_OF_PACKAGE.get(base.__module__.partition(".")[0]):
            return task
    if len(tasks) == 1:
        return tasks[0]
    # A user's own, on a source with both kinds of label: one that scores masks looks for them.
    none = dict(bboxes=torch.zeros(0, 4), scores=torch.zeros(0), labels=torch.zeros(0).long())
    try:
        metric.process({}, [dict(pred_instances=none, gt_instances=none, ignored_instances=none)])
    except Exception as error:  # the stand-in may also lack other fields that it reads
        return "seg" if "sem_seg" in str(error) else "det"
    return "det"
