"""Refuses a test set that would have no score, before hours of training find that out."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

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
            for task, settings in source.metrics_by_task(source.tasks).items():
                for each in settings:
                    metric = build_in_own_scope(METRICS, each, prefix=source.name)
                    metric.dataset_meta = dataset.task_metainfo(task)
                    if isinstance(metric, MissRate):
                        metric.outfile_prefix = None  # it may hold a real test's detections
                    if isinstance(metric, MissRate | DetectionRate):
                        _rehearse(metric, dataset)


def _rehearse(metric: MissRate | DetectionRate, dataset: FrameDataset) -> None:
    """Scores stand-in predictions, on twice as many images each time, until there is a score."""
    for count in range(1, len(dataset) + 1):
        sample = dataset[count - 1]["data_samples"].to_dict()
        sample["pred_instances"] = dict(bboxes=[], scores=[], labels=[])
        sample["pred_sem_seg"] = sample.get("gt_sem_seg")
        is_last = count == len(dataset)
        try:
            metric.process(None, [sample])
            if count.bit_count() == 1 or is_last:
                with _unlogged():
                    metric.compute_metrics(metric.results)
                return
        except InputError as error:
            if is_last or len(metric.results) < count:
                part = "fold {} of {}".format(*dataset.fold) if dataset.fold else "the test set"
                raise InputError(f"{dataset.root}: cannot score {part}: {error}") from error


@contextmanager
def _unlogged() -> Iterator[None]:
    """A rehearsal's score would read as a result."""
    logging.disable(logging.WARNING)
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)
