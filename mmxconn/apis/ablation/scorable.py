"""Refuses a test set that would have no score, before hours of training find that out."""

from collections.abc import Iterator

import numpy as np
from mmengine.config import Config

from mmxconn.apis.derive import used_sources
from mmxconn.apis.preflight import naming_mistakes
from mmxconn.datasets.base import FrameDataset
from mmxconn.errors import InputError
from mmxconn.evaluation.metrics import DetectionRate, MissRate
from mmxconn.registry import METRICS, build_in_own_scope


def check_test_sets(cfg: Config) -> None:
    sources = used_sources(cfg, "test")
    if not any(source.metrics_by_task(source.tasks) for source in sources):
        raise InputError(f"{cfg.filename}: no source has both a test split and `metrics`")
    for source in sources:
        with naming_mistakes(cfg, f"sources.{source.name}"):
            dataset = source.build("test")
            for task, metrics in source.metrics_by_task(source.tasks).items():
                for metric in metrics:
                    built = build_in_own_scope(METRICS, metric, prefix=source.name)
                    _check_labels(dataset, task, built)


def _check_labels(dataset: FrameDataset, task: str, metric: object) -> None:
    if not isinstance(metric, MissRate | DetectionRate):
        return
    if isinstance(metric, MissRate) and (metric.ann_file or dataset.metainfo.get("ann_file")):
        return  # its ground truth is that file, not the dataset's boxes
    found: set[str] = set()
    for names in _classes_by_frame(dataset, task):
        found |= names
        if found and found.issuperset(metric.classes):
            return
    lacking = " or ".join(repr(name) for name in metric.classes if name not in found) or "box"
    part = "the test set" if dataset.fold is None else "fold {} of {}".format(*dataset.fold)
    raise InputError(
        f"{dataset.root}: {part} has no {lacking} for {type(metric).__name__} to score"
        + ("" if dataset.fold is None else "; take fewer folds, or score other classes")
    )


def _classes_by_frame(dataset: FrameDataset, task: str) -> Iterator[set[str]]:
    classes = dataset.classes(task)
    for frame in dataset.frames():
        if task == "seg":
            labels = np.unique(dataset.decode_mask(frame)).tolist()
        else:
            labels = [box["bbox_label"] for box in frame["instances"] if not box["ignore_flag"]]
        yield {classes[label] for label in labels if label < len(classes)}
